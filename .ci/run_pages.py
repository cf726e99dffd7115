"""Run the Python blocks of Markdown pages: each page in order, in a new process and an empty directory."""

import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

PYTHON_BLOCK_PATTERN = re.compile(r"^ *```python\b[^\n]*\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def extract_code(page: str) -> str:
    """Return the code of `page` with its line numbers preserved, so that a traceback points into the page."""
    code = ""
    for block in PYTHON_BLOCK_PATTERN.finditer(page):
        line_index = page.count("\n", 0, block.start(1))
        code += "\n" * (line_index - code.count("\n"))
        code += textwrap.dedent(block[1])
    return code


def run_page(page: Path) -> bool:
    """Run the code of `page`, and return whether it succeeded."""
    code = extract_code(page.read_text(encoding="utf-8"))
    if not code:
        return True
    with tempfile.TemporaryDirectory() as working_directory:
        script = Path(working_directory, page.name)
        script.write_text(code, encoding="utf-8")
        print(f"--- {page}", flush=True)
        return subprocess.run([sys.executable, script], cwd=working_directory).returncode == 0


if __name__ == "__main__":
    if failed_pages := [name for name in sys.argv[1:] if not run_page(Path(name))]:
        sys.exit(f"Failed pages: {' '.join(failed_pages)}")
