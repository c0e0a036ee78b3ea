package browsertest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// These keep Firefox off the network, and have it choose a free port of the loopback interface.
const preferences = `user_pref("marionette.port", 0);
user_pref("network.dns.disabled", true);
user_pref("network.trr.mode", 5);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("services.settings.server", "data:,#remote-settings-dummy/v1");
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("extensions.update.enabled", false);
user_pref("dom.push.connection.enabled", false);
user_pref("browser.region.network.url", "");
user_pref("browser.newtabpage.enabled", false);
user_pref("browser.startup.page", 0);
`

// firefox speaks Marionette, which is JSON after its length and a colon. Debian has no geckodriver.
type firefox struct {
	*testing.T
	conn net.Conn
	in   *bufio.Reader
}

type object = map[string]any

func startFirefox(t *testing.T) *firefox {
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, "user.js"), []byte(preferences), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(testenv.Tool(t, "firefox-esr"), "--headless", "--marionette", "--no-remote", "--profile", home)
	cmd.Env = append(os.Environ(), "HOME="+home, "MOZ_REMOTE_SETTINGS_DEVTOOLS=1", "MOZ_CRASHREPORTER_DISABLE=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	deadline := time.Now().Add(4 * time.Minute)
	var port []byte
	for ; len(port) == 0 && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		port, _ = os.ReadFile(filepath.Join(home, "MarionetteActivePort"))
	}
	conn, err := net.Dial("tcp", "127.0.0.1:"+strings.TrimSpace(string(port)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	f := &firefox{t, conn, bufio.NewReader(conn)}
	f.receive() // its greeting
	f.call("NewSession", object{})
	f.call("SetWindowRect", object{"width": 1280, "height": 900})
	return f
}

func (f *firefox) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *firefox) receive() []byte {
	f.check(f.conn.SetDeadline(time.Now().Add(4 * time.Minute)))
	var length int
	_, err := fmt.Fscanf(f.in, "%d:", &length)
	f.check(err)
	message := make([]byte, length)
	_, err = io.ReadFull(f.in, message)
	f.check(err)
	return message
}

func (f *firefox) call(command string, parameters object) json.RawMessage {
	f.Helper()
	request, err := json.Marshal([]any{0, 1, "WebDriver:" + command, parameters})
	f.check(err)
	_, err = fmt.Fprintf(f.conn, "%d:%s", len(request), request)
	f.check(err)
	var reply [4]json.RawMessage // its type, its id, an error and a result
	f.check(json.Unmarshal(f.receive(), &reply))
	if string(reply[2]) != "null" {
		f.Fatalf("%s: %s", command, reply[2])
	}
	var result struct{ Value json.RawMessage }
	f.check(json.Unmarshal(reply[3], &result))
	return result.Value
}

// shows waits until an expression of the page contains a text.
func (f *firefox) shows(expression, want string) {
	f.Helper()
	var got string
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		script := "const $ = selector => document.querySelector(selector); return String(" + expression + ")"
		f.check(json.Unmarshal(f.call("ExecuteScript", object{"script": script, "args": []any{}}), &got))
		if strings.Contains(got, want) {
			return
		}
	}
	f.Fatalf("%s lacks %q: %.2000q", expression, want, got)
}

func (f *firefox) press(keys string) {
	f.Helper()
	var actions []object
	for _, key := range keys {
		actions = append(actions, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	f.call("PerformActions", object{"actions": []object{{"type": "key", "id": "keys", "actions": actions}}})
}

// screenshot saves the page in the folder that SCREENSHOTS names, if it names one.
func (f *firefox) screenshot(name string) {
	if folder := os.Getenv("SCREENSHOTS"); folder != "" {
		var image []byte
		f.check(json.Unmarshal(f.call("TakeScreenshot", object{"full": false}), &image))
		f.check(os.WriteFile(filepath.Join(folder, name+".png"), image, 0o600))
	}
}

func TestFirefox(t *testing.T) {
	testenv.NeedRoot(t)
	const enter, escape, up = "\ue007", "\ue00c", "\ue013"
	const script = `fs.writeFileSync('pid', String(process.pid))
		function spin(n) { let x = 1; while (n--) x = x * 48271 % 65537; return x }
		while (process.cpuUsage().user < 600e3) spin(1e6)`
	node := testenv.Tool(t, "node")
	dir := t.TempDir()
	jit := flame(t, "-e", "cpu-clock", "--", "env", "-C", dir, node, "--perf-basic-prof", "--no-turbo-inlining", "-e", script)
	if pid, err := os.ReadFile(filepath.Join(dir, "pid")); err == nil {
		_ = os.Remove("/tmp/perf-" + string(pid) + ".map")
	}
	bpf := flame(t, "-e", "cpu-clock", "--", testenv.Program(t, "internal/test/prog/bpfload"), "-burn", "200ms")
	f := startFirefox(t)
	for _, c := range []struct{ page, kind, function string }{{jit, "JIT", "spin"}, {bpf, "BPF", "burn_inner"}} {
		f.call("Navigate", object{"url": "file://" + c.page})
		f.shows(`$('#legend').innerText`, c.kind)
		f.shows(`$('#graph').getContext('2d').getImageData(50, $('#graph').height - 16, 1, 1).data[3]`, "255")
		f.screenshot("firefox-" + c.kind)
		f.press("/" + c.function + enter + up + enter)
		f.shows(`$('#rows .name').innerText`, c.function)
		f.shows(`$('#status').innerText`, "Zoomed to")
		f.press("i")
		f.call("Refresh", object{})
		f.shows(`$('#search').value + $('#invert').ariaPressed + $('#steps').innerText`, c.function+"trueUnder")
		f.press(escape)
		f.shows(`$('#status').innerText`, "Zoomed to")
		f.call("Back", object{})
		f.shows(`$('#reset').disabled`, "true")
	}
	f.press("a")
	f.shows(`$('#listing').innerText`, "0xbc8f")
	f.screenshot("firefox-code")
}
