package tracefmt

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string, recorded *target) *Format {
	t.Helper()
	f, err := parseFormat(text, recorded)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// readings lists what each reader of a field makes of data, leaving out those that refuse.
func readings(f *Format, name, data string) string {
	field, _ := f.Field(name)
	var all []string
	if n, ok := field.Int([]byte(data)); ok {
		all = append(all, fmt.Sprint("int ", n))
	}
	if n, ok := field.Uint([]byte(data)); ok {
		all = append(all, fmt.Sprintf("uint %#x", n))
	}
	if text, ok := field.Text([]byte(data)); ok {
		all = append(all, "text "+text)
	}
	if b, ok := field.Bytes([]byte(data)); ok {
		all = append(all, fmt.Sprintf("bytes %x", b))
	}
	return strings.Join(all, ", ")
}

func TestFieldsByName(t *testing.T) {
	f := mustParse(t, testFields, testTarget())
	for _, c := range []struct {
		name string
		end  int // of the field's bytes in testData
		want string
	}{
		{"common_pid", 4, "int 1, uint 0x1, bytes 01000000"},
		{"n", 8, "int -2, bytes feffffff"},
		{"site", 16, "uint 0xffffffff81001010, bytes 10100081ffffffff"},
		{"comm", 24, "text cat, bytes 636174006a756e6b"},
		{"ip", 28, "bytes 0a000001"},
		{"name", 40, "text abc, bytes 61626300"},
		{"list", 44, "bytes 0b000001"},
		{"absent", 0, ""},
	} {
		if _, found := f.Field(c.name); found != (c.want != "") {
			t.Errorf("%s: found is %v", c.name, found)
		}
		for size := range len(testData) + 1 {
			want := c.want
			if size < c.end {
				want = ""
			}
			if got := readings(f, c.name, testData[:size]); got != want {
				t.Errorf("%s in %d bytes: got %q, want %q", c.name, size, got, want)
			}
		}
	}
}

func TestFieldsOfBigEndianKernel(t *testing.T) {
	f := mustParse(t, `
	field:short n;	offset:0;	size:2;	signed:1;
	field:__rel_loc char[] path;	offset:2;	size:4;	signed:0;
	field:char rest[];	offset:10;	size:0;	signed:0;`, &target{big: true, long: 4})
	const data = "\xff\x00" + "\x00\x03\x00\x01" + "-/a\x00" + "end"
	for name, want := range map[string]string{
		"n":    "int -256, bytes ff00",
		"path": "text /a, bytes 2f6100",
		"rest": "text end, bytes 656e64",
	} {
		if got := readings(f, name, data); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestFieldsAreListedInOrder(t *testing.T) {
	type described struct {
		name  string
		kind  Kind
		array bool
	}
	var got []described
	for field := range mustParse(t, testFields, testTarget()).Fields() {
		got = append(got, described{field.Name(), field.Kind(), field.IsArray()})
	}
	want := []described{
		{"n", Signed, false}, {"site", Unsigned, false}, {"comm", Text, false},
		{"ip", Unsigned, true}, {"name", Text, false}, {"list", Unsigned, true},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestIntegerFieldsDoNotAllocate(t *testing.T) {
	f := mustParse(t, testFields, testTarget())
	data := []byte(testData)
	allocations := testing.AllocsPerRun(100, func() {
		field, _ := f.Field("common_pid")
		signed, _ := field.Int(data)
		unsigned, _ := field.Uint(data)
		if signed != 1 || unsigned != 1 {
			t.Errorf("got %d and %d, want 1", signed, unsigned)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
