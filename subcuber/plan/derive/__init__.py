"""The parts from which an encoding and the guard make a Plan."""
