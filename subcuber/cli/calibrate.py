"""`subcuber calibrate`."""

import click


@click.command()
def calibrate() -> None:
    """Measure this card's rates, and store them for level="auto" to choose by."""
    from subcuber.choice.calibrations import calibration_path, read_calibration, store_calibration
    from subcuber.cli.gains import gains_text
    from subcuber.runtime.calibrator import measure_rates
    from subcuber.runtime.driver.device import get_device
    from subcuber.spec.profile import calibrated

    device = get_device()
    card = device.profile
    read_calibration(card)  # a damaged file is reported before the time is spent
    click.echo(f"Measuring {card.name}, which should have no other work", err=True)
    store_calibration(card, calibration := measure_rates(device, card))
    click.echo(f"Its profile is in {(path := calibration_path(card))}")
    click.echo(gains_text(calibrated(card, calibration, str(path))))
