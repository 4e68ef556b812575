"""The errors that commands report as one line, without a traceback."""


class TiltError(Exception):
    """Something about the user's files or set-up is wrong. The message says what, and what to do."""


class UsageError(TiltError):
    """The call itself is wrong. Commands exit with status 2."""


def missing_extra(subject: object, package: str, extra: str = "train") -> TiltError:
    return TiltError(f'{subject} needs {package}. In a clone of tilt-keras, run: pip install ".[{extra}]"')
