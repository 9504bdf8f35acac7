"""Copies a folder to the S3 test server."""

import os
import sys

from pyarrow import fs

server = fs.S3FileSystem(
    access_key=os.environ["AWS_ACCESS_KEY_ID"],
    secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
    region=os.environ["AWS_REGION"],
    endpoint_override=os.environ["AWS_ENDPOINT_URL"],
)
fs.copy_files(os.path.abspath(sys.argv[1]), sys.argv[2].removeprefix("s3://"), destination_filesystem=server)
