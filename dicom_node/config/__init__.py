"""Settings: one TOML file and `SPINECAD_*` variables."""
