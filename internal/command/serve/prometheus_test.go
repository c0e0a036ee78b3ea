package serve

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// secure writes a web configuration for the user scraper, and returns a client that trusts its cert.pem.
func secure(t *testing.T, dir string) (string, *http.Client) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	must(t, err)
	certText, roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), x509.NewCertPool()
	roots.AppendCertsFromPEM(certText)
	write(t, dir, "cert.pem", string(certText))
	write(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	path := write(t, dir, "web.yml", "tls_server_config: {cert_file: cert.pem, key_file: key.pem}\n"+
		"basic_auth_users: {scraper: "+string(hash)+"}\n")
	return path, &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

func TestTLSAndPasswords(t *testing.T) {
	config, client := secure(t, t.TempDir())
	d := startServe(t, plainCounters, "-e", "cs", "--web.config.file", config)
	for pattern, want := range map[string]int{
		"https://scraper:secret@%s/metrics":       http.StatusOK,
		"https://scraper:wrong@%s/metrics":        http.StatusUnauthorized,
		"https://%s/metrics":                      http.StatusUnauthorized,
		"https://%s" + profilePath:                http.StatusUnauthorized,
		"https://scraper:secret@%s" + profilePath: http.StatusNotFound,
	} {
		if got, body := get(t, client, fmt.Sprintf(pattern, d.address)); got != want {
			t.Errorf("%s: got status %d, want %d: %s", pattern, got, want, body)
		}
	}
}

func TestPrometheusScrapesTwoInstances(t *testing.T) {
	testenv.NeedHost(t)
	prometheus, promtool := testenv.Tool(t, "prometheus"), testenv.Tool(t, "promtool")
	dir, cgroup := t.TempDir(), testenv.NewCgroup(t)
	converse(t, exec.Command(testenv.Program(t, "internal/test/prog/bpfrun")))
	config, _ := secure(t, dir)
	open := startServe(t, plainCounters, "--for-each-cgroup", cgroup.Name)
	guarded := startServe(t, plainCounters, "--for-each-cgroup", cgroup.Name, "--web.config.file", config)

	full := startServe(t, plainCounters, "--for-each-cgroup", cgroup.Name, "--max-programs", "500",
		"--profile", "--profile-cgroup", cgroup.Name)
	_, page := full.get(t, "/metrics")
	full.stop(t)
	check := exec.Command(promtool, "check", "metrics")
	check.Stdin = strings.NewReader(page)
	if result := testenv.Try(t, check); result.Status != 0 {
		t.Errorf("promtool check metrics: %+v", result)
	}

	scrapes := write(t, dir, "prometheus.yml", fmt.Sprintf(`
global: {scrape_interval: 1s}
scrape_configs:
  - {job_name: open, static_configs: [{targets: ["%s"]}]}
  - job_name: guarded
    scheme: https
    tls_config: {ca_file: cert.pem}
    basic_auth: {username: scraper, password: secret}
    static_configs: [{targets: ["%s"]}]
`, open.address, guarded.address))
	server := launch(t, `msg="Listening on" address=(\S+)\n`, prometheus,
		"--config.file", scrapes, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", "127.0.0.1:0")
	query := func(text string) (int, string) { return server.get(t, "/api/v1/query?query="+url.QueryEscape(text)) }
	testenv.Eventually(t, "both instances have a rate and the cgroup", func() bool {
		_, answer := query(`count(rate(sideband_clock_seconds_total[1m]) > 0 and on (instance) ` +
			`sideband_cgroup_events_total{cgroup="/` + cgroup.Name + `"})`)
		return strings.Contains(answer, `,"2"]`)
	})

	manual, err := os.ReadFile("../../../docs/reference/serving.md")
	must(t, err)
	queries := regexp.MustCompile("(?s)```promql\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	if len(queries) == 0 {
		t.Error("the manual has no queries")
	}
	for _, match := range queries {
		if status, answer := query(match[1]); status != http.StatusOK {
			t.Errorf("%s: %s", match[1], answer)
		}
		for _, name := range regexp.MustCompile(`sideband_\w+`).FindAllString(match[1], -1) {
			if !strings.Contains(page, "# TYPE "+name+" ") {
				t.Errorf("the manual asks for %s, which is not served", name)
			}
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(string(manual), "`"+match[1]+"`") {
			t.Errorf("the manual lacks %s", match[1])
		}
	}
}
