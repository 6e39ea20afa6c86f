#!/usr/bin/env bash
# usage: run.sh [tarball] [deb] [git] [fetch] [wheel] [pip_git]
# Installs Formic from the tarball, a git URL and the .deb in build/packages. With each, a user who is not root counts
# words, and builds and runs the job in the manual; with pip, that user runs the Python guide. The git URL gives
# the last commit, not the working tree.
set -euo pipefail
cd "$(dirname "$0")/../.."
checkout=$PWD
environment=$checkout/build-tarball/environment

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

if [[ $(dpkg-query -W -f='${db:Status-Status}' formic 2>/dev/null) == installed ]]; then
  fail "this would replace and remove the installed formic package; remove that first"
fi

work=$(mktemp -d)
chmod 755 "$work"
as_root=(sudo) become_user=() user=$EUID deb_installed=
if ((EUID == 0)); then
  user=$(id -u nobody)
  as_root=() become_user=(setpriv --reuid "$user" --regid "$(id -g nobody)" --clear-groups)
fi
apt_get() { "${as_root[@]}" apt-get -y -qq -o DPkg::Lock::Timeout=120 "$@" >/dev/null; }
trap 'rm -rf "$work"; [[ -z $deb_installed ]] || apt_get purge formic' EXIT

# block PAGE LANGUAGE: the page's first code block in that language.
block() { awk -v fence='```'"$2" 'on && /^```/ { exit } on; $0 == fence { on = 1 }' "$checkout/docs/$1"; }

# new_home NAME: makes it the working folder, with a job to build and a text to count.
new_home() {
  echo "== $1" >&2
  home=$work/$1
  mkdir "$home"
  cd "$home"
  block writing-jobs.md cpp >my-job.cpp
  block writing-jobs.md cmake >CMakeLists.txt
  cp "$checkout/LICENSE" text
  chown -R "$user" .
}

as_user() { "${become_user[@]}" env -i HOME="$home" PATH="$prefix/bin:/usr/bin:/bin" "$@"; }

# expect_counts JOB
expect_counts() {
  as_user formic run "$1" text -o counts --workers 2
  diff <(sort counts/part-*) <(awk '{ for (i = 1; i <= NF; ++i) ++n[$i] } END { for (w in n) print w "\t" n[w] }' text | sort)
  rm -r counts
}

# build_and_run [CMAKE_FLAG...]
build_and_run() {
  as_user cmake -B build -G Ninja "$@" >/dev/null
  as_user cmake --build build -j "$(nproc)" >build.log || fail "$(cat build.log)"
  expect_counts build/my-job
}

use_installation() {
  [[ $(as_user sh -c 'command -v formic') == "$prefix/bin/formic" ]] || fail "no formic in $prefix/bin"
  as_user formic --version
  expect_counts wordcount
  build_and_run -DCMAKE_BUILD_TYPE=Release
  grep -qxF "Formic_DIR:PATH=$prefix/lib/cmake/Formic" build/CMakeCache.txt || fail "CMake found another Formic"
  [[ $(as_user man --warnings formic 2>&1 >man.txt) == "" ]] || fail "man complains"
  grep -q 'formic explain last' man.txt || fail "the man page lacks a verb"
}

# expect_carried PROGRAM: it loads only glibc from the system.
expect_carried() {
  local outside
  outside=$(ldd "$1" | grep '=>' | grep -vF "=> $prefix/" | grep -vE 'lib(c|m|dl|rt|pthread|resolv)\.so' || true)
  [[ -z $outside ]] || fail "$1 needs $outside"
}

expect_completion() {
  local share=$prefix/share
  [[ $(as_user bash -c ". '$share/bash-completion/completions/formic'
    COMP_WORDS=(formic cluster st) COMP_CWORD=2; _formic; echo \$COMPREPLY") == status ]] || fail "bash completion"
  [[ $(as_user zsh -fc "compadd() { print -l \${(P)2} }; words=(formic cluster st) CURRENT=3
    . '$share/zsh/vendor-completions/_formic'") == status ]] || fail "zsh completion"
  [[ $(as_user fish --no-config -c "source '$share/fish/vendor_completions.d/formic.fish'
    complete -C 'formic cluster st'") == status ]] || fail "fish completion"
}

# expect_refusal CAUSE PREFIX GLIBC_VERSION
expect_refusal() {
  local causes
  if causes=$("$checkout/tests/package/check_portable.sh" "${@:2}") || [[ $causes != *"$1"* ]]; then
    fail "check_portable.sh did not find that a file $1"
  fi
}

expect_portable() {
  "$checkout/tests/package/check_portable.sh" "$prefix" 2.28 || fail "the tarball needs more than glibc 2.28"
  ! grep -rlF "$environment" "$prefix/bin" "$prefix/lib" || fail "those name the folder that they were built in"
  ! grep -E ': GPL' "$prefix/share/doc/formic/third-party/packages.txt" | grep -v GCC-exception ||
    fail "the tarball carries a library under the GPL"
  expect_refusal "needs GLIBC_2.28" "$prefix" 2.27
  mkdir "$work/bare"
  cp "$checkout/build-tarball/bin/formic" "$work/bare"
  expect_refusal "needs the system's libstdc++.so.6" "$work/bare" 2.28
  expect_refusal "searches $environment/lib" "$work/bare" 2.28
}

# A copy of the tarball gets the loader and the libraries of glibc 2.28, which its daemons and tasks then use too.
use_old_glibc() {
  local glibc=$environment/x86_64-conda-linux-gnu/sysroot/lib64
  cp -a "$prefix" "$home/old"
  prefix=$home/old
  cp -L "$glibc"/*.so.? "$prefix/lib/formic"
  "$environment/bin/patchelf" --set-interpreter "$prefix/lib/formic/ld-linux-x86-64.so.2" "$prefix/bin/formic"
  [[ $(as_user env LD_TRACE_LOADED_OBJECTS=1 formic) == *"libc.so.6 => $prefix/"* ]] || fail "not the old glibc"
  expect_counts wordcount
  as_user formic run --mapper cat --reducer cat text -o lines
  [[ $(cat lines/part-* | wc -l) == $(wc -l <text) ]] || fail "a streaming job lost lines"
}

unpack_tarball() {
  prefix="$home/moved here"
  as_user tar -xz <"$(echo "$checkout"/build/packages/formic-*.tar.gz)"
  as_user mv formic-* "$prefix"
}

try_tarball() {
  unpack_tarball
  expect_portable
  use_installation
  expect_carried "$prefix/bin/formic"
  expect_carried "$prefix/lib/formic/libcurl.so.4"
  expect_carried build/my-job
  use_old_glibc
}

try_deb() {
  prefix=/usr deb_installed=yes
  apt_get install "$checkout"/build/packages/formic_*.deb
  [[ $(dpkg-query -W -f='${Depends}' formic) == *libcurl4*libzstd1* ]] || fail "the .deb does not name its libraries"
  use_installation
  expect_completion
  as_user env XDG_RUNTIME_DIR="$home" systemd-analyze --user verify formic-jobtracker.service formic-tasktracker@a.service
  apt_get purge formic
  deb_installed=
}

# The caller builds the clone, so that the caller's compiler cache serves.
try_git() {
  git clone -q "file://$checkout" "$work/clone"
  prefix=$home/.local
  "$work/clone/dev" build >build.log 2>&1 || fail "$(tail -n 40 build.log)"
  cmake --install "$work/clone/build" --prefix "$prefix" >/dev/null
  rm -rf "$work/clone"
  chown -R "$user" "$home"
  use_installation
}

# That builds no formic program, so the tarball's runs the job.
try_fetch() {
  unpack_tarball
  git clone -q --bare "$checkout" formic.git
  chown -R "$user" formic.git
  block installing.md cmake |
    sed "s|/path/to/formic GIT_TAG main|$home/formic.git GIT_TAG $(git -C "$checkout" rev-parse HEAD)|" >CMakeLists.txt
  build_and_run
}

# pip_install WHAT: into a new virtual environment of the user's, which has Debian's cloudpickle and joblib.
pip_install() {
  prefix=$home/venv
  as_user /usr/bin/python3 -m venv --system-site-packages venv
  as_user pip install -q --no-index "$1"
  as_user formic --version
  expect_counts wordcount
  mkdir checkout
  cp -r "$checkout"/{README.md,docs,examples,tests} checkout
  chown -R "$user" checkout
  as_user env FORMIC="$prefix/bin/formic" PYTHONPATH=checkout/tests/harness python checkout/tests/python/guide_test.py
  # Only root can make the hosts. Their commands run as the user.
  "${as_root[@]}" env FORMIC="$prefix/bin/formic" FORMIC_TEST_USER="$user" PYTHONPATH=checkout/tests/harness \
    PYTHONDONTWRITEBYTECODE=1 "$prefix/bin/python" checkout/tests/hosts/python_test.py
}

try_wheel() {
  cp "$checkout"/build/packages/formic-*.whl .
  pip_install "$(echo formic-*.whl)"
}

try_pip_git() {
  git clone -q --bare "$checkout" formic.git
  chown -R "$user" formic.git
  pip_install "git+file://$home/formic.git"
}

(($# > 0)) || set -- tarball deb git fetch wheel pip_git
for way; do
  [[ $(type -t "try_$way") == function ]] || fail "$way is not one of tarball, deb, git, fetch, wheel and pip_git"
  new_home "$way"
  "try_$way"
done
echo "These ways of installing work: $*" >&2
