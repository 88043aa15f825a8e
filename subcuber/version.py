"""The release. A tuning entry from another one is not used."""

VERSION = "0.2.0"
