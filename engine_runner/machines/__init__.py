"""Engines that run somewhere else."""
