#!/usr/bin/env bash
# Installs Driftline outside the checkout with the newest dependencies, from a wheel and then from the last commit's
# git URL, and runs the demo after each. PYTHON selects the interpreter, which must be Python 3.15.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
cd "$work_directory"

"${PYTHON:-python3.15}" -m venv env
run_pip() { env/bin/python -m pip --quiet --disable-pip-version-check "$@"; }

check_installation() {
    # Every tracked data file must be in the installed package.
    git -C "$checkout/src" ls-files 'driftline/*' ':!*.py' | (cd env/lib/python*/site-packages && xargs ls >/dev/null)
    env/bin/driftline demo --report "$1.html"
    test -s "$1.html"
}

run_pip wheel --no-deps --wheel-dir dist "$checkout"
run_pip install --no-compile dist/*.whl
check_installation wheel

run_pip uninstall --yes driftline
run_pip install --no-compile "git+file://$checkout"
check_installation git
