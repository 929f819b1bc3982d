"""Log records and warnings as the command line prints them."""

import logging
import warnings

from figureground._cli.console import handle_cli_errors, logger


@handle_cli_errors
def emit_diagnostics():
    logger.info("100% [bold]")
    logging.getLogger("figureground.runs").warning("from the %s", "library")
    logging.getLogger("figureground.runs").info("below the default level")
    for _ in range(2):
        warnings.warn("repeated %s", stacklevel=1)
    logger.error("failure")


def test_diagnostics_are_printed_once_per_command_with_labels(capsys):
    expected = (
        "note: 100% [bold]\nwarning: from the library\nwarning: repeated %s\nerror: failure\n"
    )
    for _ in range(2):
        emit_diagnostics()
        assert capsys.readouterr() == ("", expected)
