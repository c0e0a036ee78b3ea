#!/bin/sh
# Compiles the programs. The object is committed, so that users need no clang.
set -e
clang -O2 -g -target bpfel -mcpu=v2 -Wall -Werror -fno-ident -fdebug-compilation-dir=. -c c/frames.c -o c/frames.o
llvm-strip -g c/frames.o
