"""One file per revision, numbered in order. There is no way back but a backup."""
