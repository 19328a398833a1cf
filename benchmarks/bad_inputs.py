"""Thousands of damaged files, under a cap on memory: python benchmarks/bad_inputs.py [N_OF_EACH] [PYTEST_FLAG...]"""

import os
import resource
import sys
from pathlib import Path

import pytest

resource.setrlimit(resource.RLIMIT_DATA, (6 << 30, 6 << 30))
os.environ["VICINAL_BAD_INPUTS"] = sys.argv[1] if len(sys.argv) > 1 else "400"
sys.exit(
    pytest.main(
        [str(Path(__file__).parents[1] / "tests/test_bad_inputs.py"), "--hypothesis-show-statistics", *sys.argv[2:]]
    )
)
