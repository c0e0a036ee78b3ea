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
