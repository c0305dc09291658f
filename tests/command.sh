#!/usr/bin/env bash
# The command as a user meets it. Usage: command.sh PATH_TO_CLATTN
set -euo pipefail
clattn=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export CLATTN_CACHE_DIR=$work/cache CLATTN_TUNING_DIR=$work/tuning

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# says WORDS ARGUMENTS...: the command works and prints WORDS.
says() {
    local words=$1
    shift
    "$clattn" "$@" >said || fail "clattn $* exited with $?"
    grep -qF -- "$words" said || fail "clattn $* did not print '$words': $(cat said)"
}

# refuses STATUS WORDS ARGUMENTS...: it exits so, says WORDS, and leaves out.npy alone.
refuses() {
    local expected=$1 words=$2 status=0
    shift 2
    echo earlier >out.npy
    "$clattn" "$@" 2>said || status=$?
    [ "$status" = "$expected" ] || fail "clattn $* exited with $status"
    grep -qF -- "$words" said || fail "clattn $* did not say '$words': $(cat said)"
    [ "$(cat out.npy)" = earlier ] || fail "clattn $* overwrote its output"
}

# zeros FILE COUNT SHAPE: an npy of bytes.
zeros() {
    printf "\\x93NUMPY\\x01\\x00\\x76\\x00%-117s\\n" "{'descr': '|u1', 'fortran_order': False, 'shape': ($3)}" >"$1"
    head -c "$2" /dev/zero >>"$1"
}

says "clattn 0." --version
says "--valid-lens" attention --help
says '"default": true' devices --json

# Eight processes fill one cache at once, and a ninth finds all of it there.
for i in 1 2 3 4 5 6 7 8; do
    "$clattn" encode --length 9 --dim 40 -o "table$i.npy" &
    jobs[i]=$!
done
for i in 1 2 3 4 5 6 7 8; do
    wait "${jobs[i]}" || fail "process $i of eight"
    cmp table1.npy "table$i.npy"
done
says '"programs_compiled": 0' encode --length 9 --dim 40 -o table.safetensors --json
says "3 programs" cache info

zeros zero.npy 360 "1, 9, 40"
"$clattn" encode --x zero.npy -o x.npy
cmp <(tail -c 1440 x.npy) <(tail -c 1440 table.safetensors)
heads=(--q x.npy --k x.npy --v x.npy --heads 2)
says '"median_ms"' attention "${heads[@]}" --causal -o causal.npy --repeat 2 --json
"$clattn" attention "${heads[@]}" --window=-1,0 --output window.npy
cmp causal.npy window.npy
"$clattn" attention "${heads[@]}" -o out.npy --grad-output x.npy --grads-out new/grads
[ -s new/grads/k.npy ] || fail "no gradient of k"
"$clattn" rope --x zero.npy --heads 2 -o rotated.npy
"$clattn" attention "${heads[@]}" --plot weights.png
"$clattn" encode --length 60 --dim 32 --plot curves.SVG --columns 6-9
grep -q PNG weights.png || fail "no PNG"
grep -q "<svg" curves.SVG || fail "no SVG"

refuses 2 "--columns is '6-32'" encode --length 9 --dim 32 --plot bad.svg --columns 6-32 -o out.npy
refuses 2 "no option --casual" attention "${heads[@]}" --casual -o out.npy
refuses 2 "--scale is '0,1'" attention "${heads[@]}" --scale 0,1 -o out.npy
refuses 2 "absent.npy" attention "${heads[@]}" --bias absent.npy -o out.npy
refuses 2 "where --key-mask is zero.npy" attention "${heads[@]}" --key-mask zero.npy -o out.npy
refuses 2 "give it as --bias" attention "${heads[@]}" --keep-mask x.npy -o out.npy
refuses 2 "--lse-out" attention "${heads[@]}" --lse-out absent/lse.npy -o out.npy
cp x.npy q.npy
refuses 2 "would replace ./q.npy" attention --q q.npy "${heads[@]:2}" --grad-output x.npy --grads-out . -o out.npy
refuses 2 "a whole file" attention "${heads[@]}" -o out.safetensors:y
refuses 2 "width 40" attention --q x.npy --k x.npy --v x.npy --heads 3 -o out.npy
refuses 2 "attention layer" layer --model table.safetensors --x x.npy -o out.npy
refuses 2 "no-such-card" encode --length 1 --dim 2 --device no-such-card -o out.npy
OCL_ICD_VENDORS=$work/none refuses 1 "pocl-opencl-icd" encode --length 1 --dim 2 -o out.npy

says "Saved $work/tuning/" tune --engine fused --seconds 1
"$clattn" encode --length 1 --dim 2 -o out.npy --verbose 2>said
grep -q "tuning: read" said || fail "the tuning file was not read"
says "0 programs" cache clear
echo "The command passed."
