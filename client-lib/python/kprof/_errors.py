"""What the package raises and warns with."""


class Error(Exception):
    """kprofctl or libkprof failed. The text is kprofctl's own message, where it has one."""


class UsageError(Error, ValueError):
    """kprofctl does not know an argument, or does not accept its value."""


class CoverageWarning(UserWarning):
    """An answer may lack something, or may not be about what was meant."""
