package recorder

import (
	"os"
	"testing"
)

func TestMetadataLeavesRoomForPerfsRings(t *testing.T) {
	const limit = 8 << 20 // the usual ulimit -l
	page := os.Getpagesize()
	if page != 4096 {
		t.Skip("the sizes are for pages of 4 KiB")
	}
	for cpus, want := range map[int]int{2: 128, 62: 128, 64: 64, 128: 32, 256: 16, 1024: 128} {
		if got := metadataPagesWithin(limit, cpus) * page >> 10; got != want {
			t.Errorf("%d CPUs: rings of %d KiB, want %d", cpus, got, want)
		}
	}
}

func TestLargestRingLeavesRoomForItsHeader(t *testing.T) {
	for allowed, want := range map[int]int{-5: 1, 2048: 512, 2049: 512, 2050: 1024, 4000: 1024} {
		if got := largestWithin(allowed, 2); got != want {
			t.Errorf("two rings in %d pages: got %d pages each, want %d", allowed, got, want)
		}
	}
}
