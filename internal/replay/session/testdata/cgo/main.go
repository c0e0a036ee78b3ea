// Cgo spends CPU time in C, under main, outer and inner.
package main

// #include <time.h>
// static volatile long sink;
// __attribute__((noinline)) static void inner(void) { for (int i = 0; i < 1000000; i++) sink++; }
// __attribute__((noinline)) void outer(void) { while (clock() < CLOCKS_PER_SEC / 8) inner(); }
import "C"

func main() { C.outer() }
