"""Shows that an installation gives known answers, and how it agrees with a clinic's planning system."""
