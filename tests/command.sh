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

# npy FILE SHAPE BYTES: an npy of bytes, which are written as printf's %b takes them.
npy() {
    printf "\\x93NUMPY\\x01\\x00\\x76\\x00%-117s\\n%b" "{'descr': '|u1', 'fortran_order': False, 'shape': ($2)}" "$3" >"$1"
}

# zeros FILE COUNT SHAPE
zeros() {
    npy "$1" "$3" ""
    head -c "$2" /dev/zero >>"$1"
}

# model FILE MODULE...: each module has 2x2 weights, the identity but for twice that in o_proj.
model() {
    local file=$1 header='{"__metadata__": {}' data='' at=0 module part
    shift
    for module; do
        for part in q k v o; do
            header+=", \"$module.${part}_proj.weight\": {\"dtype\": \"F8_E4M3\", \"shape\": [2, 2], \"data_offsets\": [$at, $((at + 4))]}"
            at=$((at + 4))
        done
        data+='\x38\x00\x00\x38\x38\x00\x00\x38\x38\x00\x00\x38\x40\x00\x00\x40'
    done
    printf '\x00\x10\0\0\0\0\0\0%-4096s%b' "$header}" "$data" >"$file"
}

# holds FILE EXPRESSIONS: the floats of an npy are those, in awk's arithmetic and with commas between.
holds() {
    local start got
    start=$((10 + $(od -An -tu2 -j8 -N2 "$1")))
    got=$(od -An -v -tf4 -j"$start" "$1" | xargs)
    [[ $got != *[in]* ]] || fail "$1 holds $got"
    awk -v got="$got" -v expected="$(awk "BEGIN {OFMT = \"%.9g\"; print $2}")" 'BEGIN {
        count = split(expected, wanted)
        if (count == 0 || split(got, found) != count) exit 1
        for (i = 1; i <= count; i++) if ((found[i] - wanted[i]) ^ 2 > 1e-10) exit 1
    }' || fail "$1 holds $got; expected $2"
}

no_temporary_files() {
    [ -z "$(find . -name '.clattn-*' -o -name '*.tmp')" ] || fail "$1 left a temporary file"
}

says "clattn 0." --version
says "--valid-lens" attention --help
says "Usage: clattn layer" help layer
refuses 2 "no command 'layers'" help layers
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
says ": $(sed -E 's/.*"programs_from_cache": ([1-9][0-9]*).*/\1/' said) programs" cache info

zeros zero.npy 360 "1, 9, 40"
"$clattn" encode --x zero.npy -o x.npy
cmp <(tail -c 1440 x.npy) <(tail -c 1440 table.safetensors)
heads=(--q x.npy --k x.npy --v x.npy --heads 2)
says '"median_ms"' attention "${heads[@]}" --causal -o causal.npy --repeat 2 --json
"$clattn" attention "${heads[@]}" --window=-1,0 --output window.npy
cmp causal.npy window.npy
"$clattn" attention "${heads[@]}" -o out.npy --grad-output x.npy --grads-out new/grads
[ -s new/grads/k.npy ] || fail "no gradient of k"
"$clattn" attention "${heads[@]}" --plot weights.png
"$clattn" encode --length 60 --dim 32 --plot curves.SVG --columns 6-9
grep -q PNG weights.png || fail "no PNG"
grep -q "<svg" curves.SVG || fail "no SVG"

refuses 2 "--columns is '6-32'" encode --length 9 --dim 32 --plot bad.svg --columns 6-32 -o out.npy
refuses 2 "no option --casual" attention "${heads[@]}" --casual -o out.npy
refuses 2 "--scale is '0,1'" attention "${heads[@]}" --scale 0,1 -o out.npy
refuses 2 "absent.npy" attention "${heads[@]}" --bias absent.npy -o out.npy
refuses 2 "zero.npy has shape [1, 9, 40]; expected [B, Lk] = [1, 9]" attention "${heads[@]}" --key-mask zero.npy -o out.npy
zeros even.npy 40 "2, 20"
refuses 2 "where --relative-keys is even.npy" attention "${heads[@]}" --relative-keys even.npy -o out.npy
"$clattn" encode --length 9 --dim 9 -o signed.npy
refuses 2 "give it as --bias" attention "${heads[@]}" --keep-mask signed.npy -o out.npy
refuses 2 "--lse-out" attention "${heads[@]}" --lse-out absent/lse.npy -o out.npy
cp x.npy q.npy
refuses 2 "would replace ./q.npy" attention --q q.npy "${heads[@]:2}" --grad-output x.npy --grads-out . -o out.npy
refuses 2 "a whole file" attention "${heads[@]}" -o out.safetensors:y
refuses 2 "width 40" attention --q x.npy --k x.npy --v x.npy --heads 3 -o out.npy
refuses 2 "attention layer" layer --model table.safetensors --x x.npy -o out.npy
refuses 2 "no-such-card" encode --length 1 --dim 2 --device no-such-card -o out.npy
OCL_ICD_VENDORS=$work/none refuses 1 "pocl-opencl-icd" encode --length 1 --dim 2 -o out.npy
CLATTN_OPENCL_LIBRARY=absent refuses 1 "pocl-opencl-icd" encode --length 1 --dim 2 -o out.npy

# Shapes are refused before data is read: this file would take a terabyte, and takes no room.
npy huge.npy "1, 9, 2, 61000000000" ""
truncate -s 1100G huge.npy
refuses 2 "huge.npy has shape [1, 9, 2, 61000000000]" attention "${heads[@]}" --bias huge.npy -o out.npy
refuses 2 "huge.npy has shape" attention --q x.npy --k huge.npy --v x.npy --heads 2 -o out.npy
refuses 2 "huge.npy has shape" rope --x x.npy --heads 2 --positions huge.npy -o out.npy
refuses 2 "huge.npy has shape" encode --x huge.npy -o out.npy

# One file under two names.
ln -s . here
ln -s later.npy link.npy
refuses 2 "both name one file" attention "${heads[@]}" -o out.npy --lse-out here/new/../out.npy
refuses 2 "both name one file" attention "${heads[@]}" -o link.npy --lse-out later.npy
refuses 2 "both name one file" attention "${heads[@]}" -o new/grads/v.npy --grad-output x.npy --grads-out new//grads/
refuses 2 "needs it as a folder" attention "${heads[@]}" -o both --grad-output x.npy --grads-out both
"$clattn" attention "${heads[@]}" --causal -o link.npy --lse-out /dev/null --weights-out /dev/null
[ -L link.npy ] || fail "a link was replaced"
cmp later.npy causal.npy

# All outputs or none, whether writing fails or moving into place does.
zeros long.npy 48000 "1, 1200, 40"
(
    ulimit -f 8192
    refuses 1 "weights.npy could not be written: File too large" attention --q long.npy --k long.npy --v long.npy --heads 2 \
        -o out.npy --weights-out weights.npy --grad-output long.npy --grads-out unborn/grads
)
refuses 1 "File name too long" attention "${heads[@]}" -o out.npy --weights-out weights.npy --plot "$(printf %0300d.svg 0)" \
    --grad-output x.npy --grads-out unborn/grads
refuses 1 "No space left" attention "${heads[@]}" -o out.npy --lse-out /dev/full
if [ -e weights.npy ] || [ -e unborn ]; then
    fail "a failed run left something new"
fi
no_temporary_files "a failed run"

# interrupt SIGNAL: sends it while the first of two outputs is written. Fails if that was missed.
interrupt() {
    local job status=0 staged=()
    echo earlier >out.npy
    rm -f late.png
    env --default-signal "$clattn" encode --length 4096 --dim 2048 -o out.npy --plot late.png &
    job=$!
    while [ "${#staged[@]}" = 0 ] && kill -0 "$job" 2>/dev/null; do
        staged=(.clattn-*)
    done
    kill -STOP "$job" 2>/dev/null || true
    staged=(.clattn-*)
    [ -e late.png ] && staged=()
    kill -"$1" "$job" 2>/dev/null || true
    kill -CONT "$job" 2>/dev/null || true
    wait "$job" 2>/dev/null || status=$?
    no_temporary_files "SIG$1"
    [ "${#staged[@]}" = 1 ] || return 1
    [ "$status" = $((128 + $(kill -l "$1"))) ] || fail "SIG$1 gave the status $status"
    if [ "$(cat out.npy)" != earlier ] || [ -e late.png ]; then
        fail "SIG$1 left an output"
    fi
}
shopt -s nullglob
for signal in INT TERM HUP; do
    for attempt in {1..20}; do
        interrupt $signal && break
        [ "$attempt" != 20 ] || fail "SIG$signal never came while a file was written"
    done
done

# After a warm-up, nothing of that head size compiles.
says '"programs": ' cache warm --head-size 2 --engine fused --json
grep -q '"programs_compiled": [1-9]' said || fail "cache warm compiled nothing"
compiled='"programs_compiled": 0'
npy two.npy "1, 2, 2" '\x01\x00\x00\x01'
npy four.npy "1, 1, 1, 4" '\x01\x02\x03\x04'
says "$compiled" rope --x two.npy --heads 1 --offset 2 -o out.npy --json
holds out.npy "cos(2), sin(2), -sin(3), cos(3)"
"$clattn" rope --x four.npy --base 4 --offset 1 -o out.npy
holds out.npy "cos(1) - 3 * sin(1), 2 * cos(.5) - 4 * sin(.5), sin(1) + 3 * cos(1), 2 * sin(.5) + 4 * cos(.5)"
"$clattn" rope --x four.npy --interleaved --rotary-dim 2 --offset 1 -o out.npy
holds out.npy "cos(1) - 2 * sin(1), sin(1) + 2 * cos(1), 3, 4"

# The first token sees itself. The second gives the first a score of -sin(1), and itself 1.
mkdir llama
model llama/model.fp16.safetensors layers.0.attn
echo '{"model_type": "llama", "num_attention_heads": 1}' >llama/config.json
own="1 / (1 + exp((-sin(1) - 1) / sqrt(2)))"
for step in "" --step=1; do
    says "$compiled" layer --model llama --x two.npy --engine fused $step -o out.npy --json
    holds out.npy "2, 0, 2 - 2 * $own, 2 * $own"
done
refuses 2 "expected [B, L, E] = [any, any, 2]" layer --model llama --x x.npy -o out.npy
says "  0  layers.0.attn (llama): width 2, 1 heads of 2, causal, rotary" inspect llama
says '"width": 2, "heads": 1, "kv_heads": 1, "head_size": 2, "cross": false, "causal": true' inspect llama --json
says "no estimate of the whole model's memory" inspect llama
refuses 2 "no attention layer 'layers.0.self_attn'" inspect llama --length 9

model cross.safetensors encoder_attn
cross=(layer --model cross.safetensors --heads 1 --x two.npy --engine fused -o out.npy)
refuses 2 "would replace cross.safetensors, which --model reads" "${cross[@]}" --lse-out cross.safetensors
refuses 2 "which --x reads" encode --x cross.safetensors:encoder_attn.q_proj.weight -o ./cross.safetensors
for part in model.fp16.safetensors config.json; do
    refuses 2 "which --model reads" layer --model llama --x two.npy -o "llama/$part"
done
# Nor may a link lead to them, a shard of one tensor, or what else the folder needs.
mkdir -p sharded/2_Dense blobs
cp llama/config.json sharded
cp llama/model.fp16.safetensors blobs/first
cp table.safetensors blobs/second
cp table.safetensors sharded/2_Dense/model.safetensors
ln -s ../blobs/first sharded/model-00001-of-00002.safetensors
ln -s ../blobs/second sharded/model-00002-of-00002.safetensors
echo '{"weight_map": {"a": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}}' >sharded/model.safetensors.index.json
echo '{}' >sharded/tokenizer.json
ln sharded/config.json hard.npy
for model in sharded sharded/model-00001-of-00002.safetensors; do
    for part in blobs/* sharded/*.* sharded/2_Dense/* hard.npy; do
        refuses 2 "would replace $part, which --model reads" run --model $model --tokens two.npy -o "$part"
    done
done
mkdir linked
ln -s ../blobs/first linked/weights.safetensors
refuses 2 "which --model reads" layer --model sharded --x two.npy -o out.npy --grad-output two.npy --grads-out linked
# A lone tensor may go: an earlier result, or the input of a run in place.
for x in two.npy llama/result.safetensors; do
    "$clattn" layer --model llama/model.fp16.safetensors --x $x --engine fused -o llama/result.safetensors
done
rm llama/result.safetensors
"$clattn" "${cross[@]}" 2>said
grep -q "without --key" said || fail "no warning of cross-attention without keys"
npy key.npy "1, 1, 2" '\x03\x05'
"$clattn" "${cross[@]}" --key key.npy 2>said
holds out.npy "6, 10, 6, 10"
if grep -- "--key" said; then
    fail "a warning although --key is given"
fi

# Text from files stays text.
model odd.safetensors 'a\u001b[2J\n\u009b\u00e9'
says 'a\x1b[2J\x0a\xc2\x9b'$'\xc3\xa9 (llama)' inspect odd.safetensors
says '"a\u001b[2J\n\u009b\u00e9"' inspect odd.safetensors --json
refuses 2 "such as 'a\\x1b[2J\\x0a" layer --model odd.safetensors --layer b --x two.npy -o out.npy

says "Saved $work/tuning/" tune --engine fused --seconds 1
"$clattn" encode --length 1 --dim 2 -o out.npy --verbose 2>said
grep -q "tuning: read" said || fail "the tuning file was not read"
says "0 programs" cache clear
echo "The command passed."
