"""Units of size, in bytes."""

KIB = 1 << 10
MIB = 1 << 20
