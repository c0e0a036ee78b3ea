#!/bin/sh
# Compiles the programs. The objects are committed, so that users need no clang.
set -e
for name in leader cpus tasks cgroups probes hits; do
	clang -O2 -g -target bpfel -mcpu=v2 -Wall -Werror -fno-ident -fdebug-compilation-dir=. -c "c/$name.c" -o "c/$name.o"
	llvm-strip -g "c/$name.o"
done
