"""The running node. A supervisor starts these processes, and starts again any that dies or freezes.

receiver      C-STORE -> the inbox
coordinator   the inbox -> store and index -> jobs; results -> destinations; retention
worker        a job -> a result
web           /healthz, /metrics and the console

The database is all that they need to share. They poll it, and on one machine also ring when they leave work.
"""
