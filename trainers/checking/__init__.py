"""What `learn check` looks at beyond the settings themselves."""
