package perfdata_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/record"
)

// Each piece is within its own limit.
func TestManySmallBombs(t *testing.T) {
	const repeatedByte = 1
	word := 128<<10<<3 | repeatedByte<<1
	block := []byte{byte(word), byte(word >> 8), byte(word >> 16), 0}
	frame := rawBytes(record.TypeCompressed, []byte{0x28, 0xb5, 0x2f, 0xfd, 0, 0x38})
	trace := rawBytes(record.TypeAuxtrace, append([]byte{4: 1}, make([]byte, 35)...)) // 4 GiB follow
	start := rawBytes(record.TypeCompressed, append([]byte{byte(len(trace) << 3), byte(len(trace) >> 5), 0}, trace...))
	err := readAll(pipeWith(t, frame, start, bytes.Repeat(rawBytes(record.TypeCompressed, block), 2000)))
	if !strings.Contains(fmt.Sprint(err), "expand at most 4096 times") {
		t.Errorf("got %v", err)
	}
}
