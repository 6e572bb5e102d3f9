"""Print the text of a PDF, or its tables as CSV, page by page."""

import argparse
import csv
import re
import sys
from typing import Any


def page_range(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([1-9]\d*)(?:-([1-9]\d*))?", text)
    if not found or int(found[2] or found[1]) < int(found[1]):
        raise argparse.ArgumentTypeError("give one page or a range, such as 3 or 2-4")
    return int(found[1]), int(found[2] or found[1])


def as_cell(value: str | None) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = " ".join((value or "").split())
    is_formula = text.startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[-+][\d.,% ]*", text)
    return f"'{text}" if is_formula else text


def print_tables(page: Any, unruled: bool) -> None:
    strategy = "text" if unruled else "lines"
    tables = page.extract_tables({"vertical_strategy": strategy, "horizontal_strategy": strategy})
    for table in tables:
        rows = [[as_cell(value) for value in row] for row in table if any(row)]
        csv.writer(sys.stdout, lineterminator="\n").writerows([*rows, []])
    if not tables:
        print("(no table)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pdf", help="the file's full path")
    parser.add_argument("--pages", type=page_range, default=(1, sys.maxsize), help="such as 3 or 2-4")
    parser.add_argument("--tables", action="store_true", help="print tables instead of text")
    parser.add_argument("--unruled", action="store_true", help="print tables that have no ruled lines")
    options = parser.parse_args()
    try:
        import pdfplumber
    except ImportError:
        sys.exit("This script needs pdfplumber: pip install pdfplumber")
    try:
        pdf = pdfplumber.open(options.pdf)
        count = len(pdf.pages)
    except Exception as error:  # A damaged file can fail in the parser in many ways.
        sys.exit(f"{options.pdf} cannot be opened as a PDF: {error!r}")
    first, last = options.pages
    with pdf:
        if first > count:
            sys.exit(f"The last page is {count}.")
        for page in pdf.pages[first - 1 : last]:
            print(f"# Page {page.page_number} of {count}")
            if options.tables or options.unruled:
                print_tables(page, options.unruled)
            else:
                print(page.extract_text() or "(no text)")
            page.close()


if __name__ == "__main__":
    main()
