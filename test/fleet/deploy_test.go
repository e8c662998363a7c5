//go:build lab && linux

package fleet

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"hansa/test/idp"
	"hansa/test/lab"
)

func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "HANSA_LOOPBACK_ONLY=1", "HANSA_HOME="+t.TempDir(), "VAGRANT_CHECKPOINT_DISABLE=1", "VAGRANT_HOME="+t.TempDir(),
		"VAGRANT_DOTFILE_PATH="+t.TempDir(), "HANSA_HOST=sso.example.org", "PGPASSWORD=x")
	return get(idp.Output(cmd))(t)
}

func TestFaultsInstalledCopiesRunTheDemo(t *testing.T) {
	work, root := t.TempDir(), get(Checkout(t.Context()))(t)
	clone, unpacked := filepath.Join(work, "clone"), filepath.Join(work, "unpacked")
	deb := filepath.Join(work, "hansa_1.2.3_"+runtime.GOARCH+".deb")
	run(t, work, "git", "clone", "--quiet", "--depth", "1", "file://"+root, clone)
	run(t, clone, "env", "GOBIN="+work, "go", "install", "./cmd/hansa")
	run(t, clone, "deploy/release.sh", "1.2.3", work, "linux/"+runtime.GOARCH)
	must(t, os.RemoveAll(clone))
	run(t, work, "sha256sum", "--check", "SHA256SUMS")
	run(t, work, "dpkg-deb", "--extract", deb, unpacked)
	for _, program := range []string{filepath.Join(work, "hansa"), filepath.Join(unpacked, "usr/bin/hansa")} {
		if said := run(t, t.TempDir(), program, "demo", "--json"); !regexp.MustCompile(`"state": ?"succeeded"`).MatchString(said) {
			t.Errorf("%s says %s", program, said)
		}
	}
	if said := run(t, unpacked, "usr/bin/hansa", "--version"); !strings.Contains(said, "1.2.3") {
		t.Errorf("the package holds %s", said)
	}
	if page := run(t, unpacked, "man", "--local-file", "usr/share/man/man1/hansa-restore.1.gz"); !strings.Contains(page, "release") {
		t.Errorf("the page is %s", page)
	}
	// Go links statically. The project has yet to choose a licence, and has no past release to log.
	run(t, work, "lintian", "--fail-on", "error", "--suppress-tags", "statically-linked-binary,no-copyright-file,no-changelog", deb)
}

func TestFaultsDeployFilesPassTheirLinters(t *testing.T) {
	dir, tools := filepath.Join(get(Checkout(t.Context()))(t), "deploy"), lab.Cached("deploy")
	wantValid := func(t *testing.T, settings string) {
		t.Helper()
		folder := t.TempDir()
		must(t, os.WriteFile(filepath.Join(folder, "hansa.yaml"), []byte(settings), 0o600))
		run(t, folder, program, "check")
	}
	t.Run("systemd", func(t *testing.T) {
		// The most exposure, of 100, that systemd may find.
		for unit, most := range map[string]string{"hansa": "20", "hansa-proxy": "20", "hansa-agent": "40"} {
			text := string(get(os.ReadFile(filepath.Join(dir, "systemd", unit+".service")))(t))
			file := filepath.Join(t.TempDir(), unit+".service")
			must(t, os.WriteFile(file, []byte(strings.ReplaceAll(text, "/usr/bin/hansa", program)), 0o644))
			if said, err := exec.CommandContext(t.Context(), "systemd-analyze", "verify", "--man=no", file).CombinedOutput(); err != nil || strings.Contains(string(said), unit+".service") {
				t.Errorf("%s: %v\n%s", unit, err, said)
			}
			run(t, dir, "systemd-analyze", "security", "--offline=yes", "--threshold="+most, file)
		}
	})
	t.Run("Helm", func(t *testing.T) {
		run(t, dir, tools+"/bin/helm", "lint", "--strict", "helm")
		for document := range strings.SplitSeq(run(t, dir, tools+"/bin/helm", "template", "sso", "helm"), "\n---\n") {
			var object struct{ Data map[string]string }
			if must(t, yaml.Unmarshal([]byte(document), &object)); object.Data != nil {
				wantValid(t, object.Data["hansa.yaml"])
				return
			}
		}
		t.Error("the chart makes no settings")
	})
	t.Run("Compose", func(t *testing.T) {
		var file struct {
			Configs map[string]struct{ Content string }
		}
		must(t, json.Unmarshal([]byte(run(t, dir, tools+"/bin/docker-compose", "config", "--format", "json")), &file))
		wantValid(t, file.Configs["settings"].Content)
	})
	t.Run("cloud-init", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "user-data.json")
		must(t, os.WriteFile(file, get(yaml.YAMLToJSON(get(os.ReadFile(filepath.Join(dir, "cloud-init.yaml")))(t)))(t), 0o600))
		run(t, dir, "/usr/bin/python3", "-m", "jsonschema", "--instance", file, tools+"/debian/usr/lib/python3/dist-packages/cloudinit/config/schemas/schema-cloud-config-v1.json")
	})
	t.Run("Vagrant", func(t *testing.T) {
		folder := t.TempDir()
		must(t, os.Mkdir(folder+"/dist", 0o700), os.Mkdir(folder+"/deploy", 0o700))
		run(t, dir, "cp", "Vagrantfile", folder+"/deploy")
		run(t, folder+"/deploy", "vagrant", "validate", "--ignore-provider")
	})
	t.Run("App Engine", func(t *testing.T) {
		must(t, yaml.Unmarshal(get(os.ReadFile(filepath.Join(dir, "appengine", "app.yaml")))(t), new(map[string]any)))
		wantValid(t, string(get(os.ReadFile(filepath.Join(dir, "appengine", "hansa.yaml")))(t)))
	})
}
