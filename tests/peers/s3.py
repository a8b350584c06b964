"""A real S3 server, SeaweedFS, on loopback."""

import json
import os
from contextlib import contextmanager

import botocore.config
import botocore.exceptions
import botocore.session
import fsspec.asyn
import s3fs

from tests.peers.network import Server, find_program, free_port, is_listening

KEY, SECRET, REGION, BUCKET = "test-key", "test-secret", "us-east-1", "spinecad"

# Every client is given its endpoint and credentials; none may look for a cloud's metadata service.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def _forget_client_thread():
    """fsspec does all its I/O in one thread, which stays in the network that it was started in."""
    fsspec.asyn.reset_after_fork()
    s3fs.S3FileSystem.clear_instance_cache()


class SeaweedFS(Server):
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        port = free_port()
        self.endpoint = f"http://127.0.0.1:{port}"
        command = [
            find_program("weed", os.environ["PATH"], "/opt/seaweedfs/bin"),
            "server",
            f"-dir={folder}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.electionTimeout=500ms",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=40",
            "-s3",
            f"-s3.port={port}",
            f"-s3.port.grpc={free_port()}",
            "-s3.port.iceberg=0",
            *(
                f"-{part}.port{kind}={free_port()}"
                for part in ("master", "volume", "filer")
                for kind in ("", ".grpc")
            ),
        ]
        credentials = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        super().__init__(command, port, folder.with_suffix(".log"), credentials)

    def start(self):
        _forget_client_thread()
        super().start()

    def stop(self):
        super().stop()
        _forget_client_thread()

    @property
    def settings(self):
        """The `[s3]` table of a node's configuration."""
        return {
            "url": f"s3://{BUCKET}/node",
            "endpoint": self.endpoint,
            "key": KEY,
            "secret": SECRET,
            "region": REGION,
        }

    def settings_in(self, prefix):
        """As `settings`, for a node that shares the server with others."""
        return self.settings | {"url": f"s3://{BUCKET}/{prefix}"}

    def client(self):
        return botocore.session.get_session().create_client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            region_name=REGION,
            config=botocore.config.Config(proxies={}, retries={"max_attempts": 0}),
        )

    @contextmanager
    def denying_deletes(self, prefix):
        """Deny the deletion of keys that start so, as a hospital's bucket policy may."""
        denial = {
            "Effect": "Deny",
            "Principal": "*",
            "Action": "s3:DeleteObject",
            "Resource": f"arn:aws:s3:::{BUCKET}/{prefix}*",
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [denial]})
        self.client().put_bucket_policy(Bucket=BUCKET, Policy=policy)
        try:
            yield
        finally:
            self.client().delete_bucket_policy(Bucket=BUCKET)

    def is_ready(self):
        if not is_listening(self.port):
            return False
        client = self.client()
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
        except (botocore.exceptions.ClientError, botocore.exceptions.BotoCoreError):
            return False
        return True
