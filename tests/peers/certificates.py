"""Certificates for TLS on loopback."""

import trustme


class Authority:
    def __init__(self, folder):
        folder.mkdir(parents=True)
        self._folder, self._authority = folder, trustme.CA()
        self.file = folder / "ca.pem"
        self._authority.cert_pem.write_to_path(self.file)

    def issue(self, name, host="127.0.0.1"):
        """The `[tls]` table of a node."""
        leaf = self._authority.issue_cert(host, common_name=name)
        tls = {
            "certificate": self._folder / f"{name}.pem",
            "key": self._folder / f"{name}.key",
            "ca": self.file,
        }
        leaf.cert_chain_pems[0].write_to_path(tls["certificate"])
        leaf.private_key_pem.write_to_path(tls["key"])
        return tls
