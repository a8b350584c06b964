"""Whether the hospital login can be used."""

from dicom_node.config.openid import OpenIdSettings
from dicom_node.service.check.result import CheckResult, Grade
from dicom_node.web.auth.openid import Provider, ProviderError


def check_openid(settings: OpenIdSettings) -> CheckResult:
    try:
        Provider(settings).check()
    except ProviderError as error:
        return CheckResult(Grade.FAILED, "openid", str(error))
    return CheckResult(
        Grade.OK,
        "openid",
        f"{settings.issuer} answers; it must allow the redirect to {settings.redirect_uri}",
    )
