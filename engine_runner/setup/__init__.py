"""Set-up: survey the machine, plan, apply."""
