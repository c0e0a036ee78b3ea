package inflate_test

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"
	"testing/iotest"

	"github.com/sideband-perf/sideband/internal/symbol/inflate"
)

func compress(t testing.TB, data []byte, level int) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := flate.NewWriter(&out, level)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = w.Write(data[:len(data)/2])
	_ = w.Flush() // an empty block, which ends on a byte
	_, _ = w.Write(data[len(data)/2:])
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// program returns a part of this test's binary.
func program(t testing.TB, size int) []byte {
	t.Helper()
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data[len(data)/3:][:size]
}

func TestItExpandsWhatFlateCompressed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	noise, skewed := make([]byte, 100_000), make([]byte, 200_000)
	for i := range noise {
		noise[i] = byte(random.Uint32())
	}
	for i := range skewed { // Its rare bytes get the longest words.
		skewed[i] = byte(1.5 * random.ExpFloat64())
	}
	inputs := [][]byte{[]byte("a"), []byte("abcabcabcabc\xff"), make([]byte, 70_000), noise, skewed, program(t, 400_000)}
	for i, want := range inputs {
		for _, level := range []int{flate.NoCompression, flate.HuffmanOnly, flate.BestSpeed, flate.DefaultCompression} {
			compressed := compress(t, want, level)
			for _, size := range []int{len(want), len(want) * 2 / 3} {
				got := make([]byte, size)
				x := inflate.New(got, bytes.NewReader(compressed))
				for end := 0; end < size; {
					end = min(size, end+1+random.IntN(50_000))
					if err := x.Fill(end); err != nil || !bytes.Equal(got[:end], want[:end]) {
						t.Fatalf("input %d at level %d, up to %d: %v, or the bytes differ", i, level, end, err)
					}
				}
			}
			if err := inflate.New(make([]byte, len(want)+1), bytes.NewReader(compressed)).Fill(len(want) + 1); err == nil {
				t.Errorf("input %d at level %d gave a byte more than it has", i, level)
			}
		}
	}
}

func TestAFailureToReadIsPassedOn(t *testing.T) {
	data := program(t, 100_000)
	failure := errors.New("no disk")
	source := io.MultiReader(bytes.NewReader(compress(t, data, 6)[:1000]), iotest.ErrReader(failure))
	if err := inflate.New(data, source).Fill(len(data)); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}

// agree checks that any stream gives flate's bytes, and that one that flate finds cut short is refused.
func agree(t *testing.T, compressed []byte) {
	t.Helper()
	const size = 3000
	want, wantErr := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(compressed)), size))
	got := make([]byte, size)
	x := inflate.New(got, bytes.NewReader(compressed))
	err := x.Fill(len(want))
	if err == nil && !bytes.Equal(got[:len(want)], want) || err != nil && wantErr == nil && len(want) < size {
		t.Fatalf("%x: %v, or the bytes differ", compressed, err)
	}
	const slack = 600 // flate wants some bits past the last word before it gives its bytes
	if x.Fill(size) == nil && len(want) < size-slack && errors.Is(wantErr, io.ErrUnexpectedEOF) {
		t.Fatalf("%x: no error, though it ends after %d bytes", compressed, len(want))
	}
}

func TestDamagedStreams(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, level := range []int{flate.NoCompression, flate.DefaultCompression} {
		whole := compress(t, program(t, 3000), level)
		for range 1000 {
			damaged := bytes.Clone(whole)
			agree(t, damaged[:random.IntN(len(damaged))])
			damaged[random.IntN(1+random.IntN(len(damaged)))] ^= 1 << random.IntN(8)
			agree(t, damaged)
		}
	}
}

func FuzzFill(f *testing.F) {
	f.Add(compress(f, []byte("abcabcabcabc"), 6))
	f.Add(compress(f, program(f, 1000), 6))
	f.Fuzz(agree)
}

func BenchmarkFill(b *testing.B) {
	data := program(b, 1<<20)
	compressed := compress(b, data, 6)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if err := inflate.New(data, bytes.NewReader(compressed)).Fill(len(data)); err != nil {
			b.Fatal(err)
		}
	}
}
