"""A process that owns both private servers until its input ends: server_owner.py DIRECTORY [USER]."""

import json
import os
import pwd
import sys
from pathlib import Path

from tillwatch.dev.postgres import PrivatePostgres
from tillwatch.dev.redis import PrivateRedis


def main(directory, user=None):
    if user:  # After the imports, since that user may be unable to read this Python.
        account = pwd.getpwnam(user)
        os.setgroups([])
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
    with PrivatePostgres(Path(directory, "postgres")) as postgres, PrivateRedis(Path(directory, "redis")) as redis:
        print(json.dumps({"postgres": postgres.url, "redis": redis.url}), flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
