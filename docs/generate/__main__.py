from docs.generate import PAGES, text_of
from npusim.files import write_text

for page, parts in PAGES.items():
    write_text(page, text_of(parts))
