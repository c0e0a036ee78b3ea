package tracefmt

import (
	byteorder "encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

const testFields = `name: probe
ID: 7
format:
	field:int common_pid;	offset:0;	size:4;	signed:1;

	field:int n;	offset:4;	size:4;	signed:1;
	field:unsigned long site;	offset:8;	size:8;	signed:0;
	field:char comm[8];	offset:16;	size:8;	signed:0;
	field:__u8 ip[4];	offset:24;	size:4;	signed:0;
	field:__data_loc char[] name;	offset:28;	size:4;	signed:0;
	field:__rel_loc u16[] list;	offset:32;	size:4;	signed:0;

print fmt: `

const testData = "\x01\x00\x00\x00" + "\xfe\xff\xff\xff" + "\x10\x10\x00\x81\xff\xff\xff\xff" + "cat\x00junk" + "\x0a\x00\x00\x01" +
	"\x24\x00\x04\x00" + "\x04\x00\x04\x00" + "abc\x00" + "\x0b\x00\x00\x01"

const raw = "n=-2 site=%s comm=cat ip={10,0,0,1} name=abc list={11,256}"

func cases() map[string]string {
	return map[string]string{
		`"%d %u %x %hhu %ld", REC->n, REC->n, REC->n, REC->n, REC->n`:      "-2 4294967294 fffffffe 254 -2",
		`"[%5d|%-5d|%05d|%.3d|%+d]", 1, 2, REC->n, 4, 5`:                   "[    1|2    |-0002|004|+5]",
		`"%#x %#x %#06X %#o %c 100%%\n", 0, 255, 255, 8, 'a' + 1`:          "0 0xff 0X00FF 010 b 100%",
		`"%s" " %-4s|%4s|%.*s", REC->comm, __get_str(name), "x", 2, "abc"`: "cat abc |   x|ab",
		`"%d %d %d %d", 1 + 2 * 3 << 1, -7 / 2, -7 % 2, 1 | 2 ^ 3 & 4`:     "14 -3 -1 3",
		`"%d %d %d %d", REC->n < 0, REC->n < 0U, !REC->n, 2 >= 2 && 1 > 0`: "1 0 0 1",
		`"%d %d %lx", (u8)REC->n, (bool)256, (unsigned long)(u32)~0`:       "254 1 ffffffff",
		`"%d %d %lx", REC->n >> 1, (new_t)(1 << 9), 1UL << 40`:             "-1 512 10000000000",
		`"%s %s", REC->n ? "a" : unheard(1), !REC->n ? "b" : 0 ? "c" : ""`: "a ",
		`"%d %d %zu", REC->ip[3], *(u16 *)REC->ip, sizeof(REC->comm)`:      "1 10 8",
		`"%pS %ps %p %p", (void *)REC->site, REC->site, REC->site, NULL`:   "f+0x10 f 0xffffffff81001010 (nil)",
		`"%s %s", REC->site, REC->site | 1`:                                "constant ffffffff81001011",
		`"%pI4 %*phC %*pbl", REC->ip, 2, &REC->n, 32, REC->ip`:             "10.0.0.1 fe:ff 1,3,24",
		`"%pUl %pM", "0123456789abcdef", "012345"`:                         "33323130-3534-3736-3839-616263646566 30:31:32:33:34:35",
		`"%pISpc", "\x02\0\0\x50\x7f\0\0\x01"`:                             "127.0.0.1:80",
		`"%s %s", __print_hex(REC->ip, 2), __print_hex_str(REC->ip, 4)`:    "0a 00 0a000001",
		`"%s", __get_rel_cpumask(list)`:                                    "0100000b",
		`"page=%p n=%d", (struct page *)base + REC->n, REC->n`:             "page=unknown n=-2",

		`"%s", __print_array(__get_rel_dynamic_array(list), __get_rel_dynamic_array_len(list) / 2, sizeof(u16))`: "11 256",
		`"%s", __print_flags(REC->n & 15, "|", {1, "A"}, {6, "BC"}, {2, "B"}, {UNSEEN, "D"}, { -1, NULL })`:      "BC|0x8",
		`"%s %s", __print_symbolic(REC->n, {-2, "ENOENT"}), __print_symbolic(0, {UNSEEN, "U"}, {1, "ONE"}, { })`: "ENOENT 0x0",

		// These cannot be evaluated.
		`"%d", REC->n / 0`:                        "",
		`"%d", REC->ip[4]`:                        "",
		`"%d", helper(REC->n)`:                    "",
		`"%d", (new_t)REC->n`:                     "",
		`"%d", 1 << 32`:                           "",
		`"%d %d", 1`:                              "",
		`"%f", 1`:                                 "",
		`"%pI6", REC->ip`:                         "",
		`"%99999999999d", 1`:                      "",
		`"%s", ({ char *s = "x"; s; })`:           "",
		`"%s", __print_hex(REC->ip, 5)`:           "",
		`"unended`:                                "",
		`"%d", ` + strings.Repeat("(", 1e5):       "",
		`"%d", ` + strings.Repeat("~", 1e5) + "1": "",
	}
}

func testPrinter() *Printer {
	return NewPrinter(func(addr uint64) (string, uint64) { return "f", addr & 0xff })
}

func testTarget() *target {
	return &target{long: 8, constants: parseConstants("0xffffffff81001010 : \"constant\\n\"\n")}
}

func TestPrintFormats(t *testing.T) {
	for statement, want := range cases() {
		f, err := parseFormat(testFields+statement+"\n", testTarget())
		if err != nil {
			t.Fatal(err)
		}
		evaluable := want != ""
		if !evaluable {
			want = fmt.Sprintf(raw, "18446744071578849296")
		}
		if got, ok := testPrinter().Append(nil, f, []byte(testData)); string(got) != want || ok != evaluable {
			t.Errorf("%.100s:\n got %q, %v\nwant %q", statement, got, ok, want)
		}
	}
}

func TestShortSample(t *testing.T) {
	f, err := parseFormat(testFields+`"%lx %s", REC->site, __get_str(name)`, testTarget())
	if err != nil {
		t.Fatal(err)
	}
	got, ok := testPrinter().Append(nil, f, []byte(testData[:38]))
	if want := "n=-2 site=0xffffffff81001010 comm=cat ip={10,0,0,1} name=unknown list=unknown"; string(got) != want || ok {
		t.Errorf("got %q, %v; want %q", got, ok, want)
	}
}

func TestLimits(t *testing.T) {
	for _, text := range []string{strings.Repeat(" ", maxFormat+1), strings.Repeat("field:int a; offset:0; size:4;\n", maxFields+1)} {
		if _, err := parseFormat(text, testTarget()); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("got %v, want the limit", err)
		}
	}
}

// Every format of the running kernel parses, and nearly all can be evaluated.
func TestKernelFormats(t *testing.T) {
	testenv.NeedHost(t)
	testenv.Mounts(t)
	trace := os.DirFS("/sys/kernel/tracing")
	paths, err := fs.Glob(trace, "events/*/*/format")
	if err != nil || len(paths) == 0 {
		t.Fatal(paths, err)
	}
	var unevaluated []string
	for _, path := range paths {
		text, err := fs.ReadFile(trace, path)
		if err != nil {
			continue // a probe that another test has removed
		}
		f, err := parseFormat(string(text), testTarget())
		if err != nil || len(f.fields) != strings.Count(string(text), "\tfield:") {
			t.Fatalf("%s: %v", path, err)
		}
		if _, ok := testPrinter().Append(nil, f, make([]byte, 4096)); !ok {
			unevaluated = append(unevaluated, strings.Split(path, "/")[2])
		}
	}
	t.Logf("%d of %d formats print zeros as raw fields: %v", len(unevaluated), len(paths), unevaluated)
	if len(unevaluated) > len(paths)/10 {
		t.Error("that is too many")
	}
}

// pack wraps a format in tracing data.
func pack(format string) []byte {
	order := byteorder.LittleEndian
	out := []byte(magic + "0.6\x00\x00\x08\x00\x10\x00\x00")
	out = order.AppendUint64(append(order.AppendUint64(append(out, "header_page\x00"...), 0), "header_event\x00"...), 0)
	out = append(order.AppendUint32(order.AppendUint32(out, 0), 1), "test\x00"...)
	out = append(order.AppendUint64(order.AppendUint32(out, 1), uint64(len(format))), format...)
	return append(out, make([]byte, 16)...)
}

func TestCutTracingData(t *testing.T) {
	data := pack(testFields + `"n=%d", REC->n`)
	for n := range len(data) - 8 {
		if _, err := Parse(data[:n]); err == nil {
			t.Errorf("%d of %d bytes were accepted", n, len(data))
		}
	}
	set, err := Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := set.Format(8); err == nil {
		t.Error("found a format that is not there")
	}
	if f, err := set.Format(7); err != nil || len(f.fields) != 7 {
		t.Errorf("got %v, %v", f, err)
	}
}

func exercise(t *testing.T, f *Format, sample []byte) {
	p := testPrinter()
	p.Code(nil, f, sample)
	if text, ok := p.Append([]byte("kept"), f, sample); !strings.HasPrefix(string(text), "kept") || ok && len(text) > maxText+maxFormat {
		t.Errorf("printed %d bytes: %.20q", len(text), text)
	}
}

// ownData returns tracing data as sideband record writes it, where this user may read tracefs.
func ownData() []byte {
	trace, err := tracefs.Open()
	if err != nil {
		return nil
	}
	defer trace.Close()
	var specs []record.Spec
	for _, p := range []tracefs.Tracepoint{{System: "sched", Name: "sched_switch"}, {System: "irq", Name: "softirq_entry"}} {
		if id, err := p.ID(trace); err == nil {
			specs = append(specs, record.Spec{Name: p.String(), Attr: record.Attr{Type: record.PMUTracepoint, Config: id}})
		}
	}
	data, _ := tracefs.TracingData(specs)
	return data
}

func FuzzTracingData(f *testing.F) {
	f.Add(pack(testFields+`"%s", __get_str(name)`), []byte(testData))
	f.Add(ownData(), []byte(testData+testData))
	f.Fuzz(func(t *testing.T, data, sample []byte) {
		set, err := Parse(data)
		if err != nil {
			return
		}
		for id := range set.texts {
			if format, err := set.Format(id); err == nil {
				exercise(t, format, sample)
			}
		}
	})
}

func FuzzFormat(f *testing.F) {
	for statement := range cases() {
		if len(statement) < 1000 {
			f.Add(testFields, statement, []byte(testData), false)
		}
	}
	f.Fuzz(func(t *testing.T, fields, statement string, sample []byte, big bool) {
		if format, err := parseFormat(fields+statement, &target{big: big, long: 8 >> truth(big)}); err == nil {
			exercise(t, format, sample)
		}
	})
}
