"""What the two agent classes are made of: their options, and the layers wired to the kernel's seams."""
