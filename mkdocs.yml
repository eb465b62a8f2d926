site_name: npusim
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
extra_css: [images/site.css]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  absolute_links: warn
  anchors: warn
nav:
  - index.md
  - ascend.md
  - tutorial.md
  - How to:
      - how-to/cast.md
      - how-to/quantize.md
      - how-to/explain.md
      - how-to/check.md
      - how-to/audit.md
      - how-to/cpp.md
      - how-to/python-kernels.md
      - how-to/tuning.md
      - how-to/what-if.md
      - how-to/profiles.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/reports.md
      - reference/findings.md
      - reference/chips.md
      - reference/support.md
      - reference/vector-unit.md
      - reference/instructions.md
      - reference/timing.md
      - reference/numerics.md
      - reference/operator.md
      - reference/inferred.md
      - reference/asc.md
      - reference/asc2.md
      - reference/aclnn.md
      - reference/directml.md
      - reference/names.md
      - reference/files.md
      - reference/traces.md
      - reference/chip-files.md
  - The project:
      - accuracy.md
      - performance.md
      - architecture.md
