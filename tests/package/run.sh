#!/usr/bin/env bash
# Installs Formic from the tarball, a git URL and the .deb in build/packages. With each, a user who is not root counts
# words, and builds and runs the job in the manual. The git URL gives the last commit, not the working tree.
set -euo pipefail
cd "$(dirname "$0")/../.."
checkout=$PWD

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

# expect_carried PROGRAM: it loads only the C and C++ libraries from the system.
expect_carried() {
  local outside
  outside=$(ldd "$1" | grep '=>' | grep -vF "=> $prefix/" | grep -vE 'lib(c|m|pthread|resolv|gcc_s|stdc\+\+)\.so' || true)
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

new_home tarball
tarball=$(echo "$checkout"/build/packages/formic-*.tar.gz)
prefix="$home/moved here"
as_user tar -xz <"$tarball"
as_user mv formic-* "$prefix"
use_installation
expect_carried "$prefix/bin/formic"
expect_carried build/my-job

new_home deb
prefix=/usr deb_installed=yes
apt_get install "$checkout"/build/packages/formic_*.deb
[[ $(dpkg-query -W -f='${Depends}' formic) == *libcurl4*libsqlite3* ]] || fail "the .deb does not name its libraries"
use_installation
expect_completion
as_user env XDG_RUNTIME_DIR="$home" systemd-analyze --user verify formic-jobtracker.service formic-tasktracker@a.service
apt_get purge formic
deb_installed=

# The caller builds the clone, so that the caller's compiler cache serves.
new_home git
git clone -q --bare "$checkout" "$work/formic.git"
commit=$(git -C "$checkout" rev-parse HEAD)
git clone -q "file://$work/formic.git" "$work/clone"
prefix=$home/.local
"$work/clone/dev" build >build.log 2>&1 || fail "$(tail -n 40 build.log)"
cmake --install "$work/clone/build" --prefix "$prefix" >/dev/null
rm -rf "$work/clone"
chown -R "$user" "$home" "$work/formic.git"
use_installation

new_home fetch
block installing.md cmake | sed "s|/path/to/formic GIT_TAG main|$work/formic.git GIT_TAG $commit|" >CMakeLists.txt
build_and_run

echo "Every way of installing works." >&2
