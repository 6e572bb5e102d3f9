import subprocess
import sys
import unittest
from pathlib import Path


def load_tests(loader, tests, pattern):
    """Lets `python -m unittest discover -s tests -t .` run the suite, which is written for pytest."""

    def pytest_suite():
        subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=Path(__file__).parent.parent, check=True)

    return unittest.TestSuite([unittest.FunctionTestCase(pytest_suite)])
