site_name: elbowroom
site_description: Measure the room a dataset and a classifier have under lp perturbations.
site_dir: out/docs
strict: true
use_directory_urls: false  # so that the pages open from disk
exclude_docs: "*.py"
not_in_nav: /source/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
watch: [README.md, CHANGELOG.md, src]

theme:
  name: material
  font: false  # the pages make no request for fonts
  features: [content.code.copy, navigation.footer, navigation.indexes, toc.integrate]
  palette:
    - media: "(prefers-color-scheme: light)"
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
extra_css: [site/style.css]

markdown_extensions:
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences

hooks: [docs/site/pages.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/site/docstrings.py]
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
            docstring_section_style: list
            heading_level: 1
            show_root_heading: true
            show_root_full_path: false
            separate_signature: true
            line_length: 90
            show_source: false
            show_bases: false
            show_labels: false
            show_attribute_values: false
            members_order: source
            filters: ["!^_"]

# docs/site/pages.py adds the README as the home page, the changelog, and a page for each public name and command.
nav:
  - Home: index.md
  - tutorial.md
  - Guides:
      - guides/paper.md
      - guides/tabular.md
      - guides/regression.md
      - guides/sensor-noise.md
      - guides/ci-gate.md
      - guides/cluster.md
  - Explanations:
      - figures.md
      - accuracy.md
      - distance.md
      - proofs.md
      - verify.md
      - trees.md
      - features.md
      - noise.md
      - theory.md
      - compare.md
      - floor.md
      - concentration.md
      - report.md
      - scaling.md
  - Reference:
      - api.md
      - data.md
      - models.md
      - results.md
  - Measurements:
      - benchmarks.md
      - reproduced-concentration.md
      - reproduced-noise.md
  - architecture.md
  - changelog.md
