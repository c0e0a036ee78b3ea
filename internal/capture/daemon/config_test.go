package daemon

import (
	"os"
	"path/filepath"
	"testing"
)

func TestConfigAsUsersTypeIt(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", "/home/ann")
	load := func(text string) (Config, error) {
		path := filepath.Join(dir, "config")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return LoadConfig(path)
	}
	for base, want := range map[string]string{"/a": "/a", "~/a": "/home/ann/a", "a": filepath.Join(dir, "a")} {
		if c, err := load("[daemon]\nbase = " + base); err != nil || c.Base != want {
			t.Errorf("base %s is %q (%v), want %q", base, c.Base, err, want)
		}
	}
	for _, section := range []string{`session "a"`, "session_a", "session.a", "session", "session-"} {
		if c, err := load("[" + section + "]\nrun = true"); err == nil {
			t.Errorf("[%s] gives %+v, and no error", section, c)
		}
	}
}
