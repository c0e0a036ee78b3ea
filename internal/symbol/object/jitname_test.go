package object

import "testing"

func TestTiersShareAName(t *testing.T) {
	for name, want := range map[string]string{
		"JS:~get total /srv/my shop/a.js:3:70":         "get total /srv/my shop/a.js:3:70",
		"JS:*'run node:path:94:25":                     "run node:path:94:25",
		"JS:+run file:///a.mjs:1:15":                   "run file:///a.mjs:1:15",
		"LazyCompile:run /a.js:1:15":                   "run /a.js:1:15",
		"Eval:~ /a.js:1:1":                             "<anonymous> /a.js:1:1",
		"JS:fib-12-liftoff":                            "fib-12",
		"int64 [app] Shop::Run(int32)[OptimizedTier1]": "int64 [app] Shop::Run(int32)",
		"void [app] Shop::Run(int32[])":                "",
		"RegExp:a b:1:2":                               "",
		"py::run:/a.py":                                "",
		"JS:":                                          "",
	} {
		if got, tiered := withoutTier(name); tiered != (want != "") || tiered && got != want || !tiered && got != name {
			t.Errorf("%q gives %q, %v", name, got, tiered)
		}
	}
}
