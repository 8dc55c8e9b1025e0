"""The exit codes of the command line."""

SUCCESS = 0
FAILURE = 1
USAGE_ERROR = 2
REGISTRATION_FAILED = 3
INTERRUPTED = 130  # 128 + SIGINT
