package main

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"software.sslmate.com/src/go-pkcs12"

	"hansa/sts/settings"
)

// A variant is a way to save or type a file. It gives the clean file's result, or else a message with cause in it.
type variant struct {
	change func(string) string
	cause  string
}

func typed(old, other, cause string) variant {
	return variant{func(s string) string { return strings.ReplaceAll(s, old, other) }, cause}
}

func savedAs(e encoding.Encoding, cause string) variant {
	return variant{func(s string) string {
		s, _ = e.NewEncoder().String(strings.ReplaceAll(s, "\n", "\r\n"))
		return s
	}, cause}
}

var (
	asAnyEditorSaves = map[string]variant{
		"CRLF":              typed("\n", "\r\n", ""),
		"UTF-8 with a BOM":  savedAs(unicode.UTF8BOM, ""),
		"UTF-16":            savedAs(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), ""),
		"UTF-16 big-endian": savedAs(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), ""),
		"trailing spaces":   typed("\n", " \n", ""),
		"no last line end":  {strings.TrimSpace, ""},
	}
	inACodePage = savedAs(charmap.Windows1252, "UTF-8")
	emptied     = variant{func(string) string { return "" }, "empty"}
)

// reshape changes every list in a JSON file.
func reshape(change func([]any) any) variant {
	var walk func(any) any
	walk = func(v any) any {
		switch v := v.(type) {
		case map[string]any:
			for name := range v {
				v[name] = walk(v[name])
			}
		case []any:
			for i := range v {
				v[i] = walk(v[i])
			}
			return change(v)
		}
		return v
	}
	return variant{change: func(s string) string {
		var v any
		_ = json.Unmarshal([]byte(s), &v)
		text, _ := json.Marshal(walk(v))
		return string(text)
	}}
}

var (
	singlesBare = reshape(func(list []any) any {
		if len(list) == 1 {
			return list[0]
		}
		return list
	})
	listsWrapped = reshape(func(list []any) any { return map[string]any{"value": list, "Count": len(list)} })
)

// byCommand reads a file by running commands, with ";" between them, in its folder.
func byCommand(commands string) func(context.Context, string) (string, error) {
	return func(ctx context.Context, path string) (result string, err error) {
		for line := range strings.SplitSeq(commands, ";") {
			var stderr strings.Builder
			cmd := exec.CommandContext(ctx, "hansa", strings.Fields(line)...)
			cmd.Dir, cmd.Stderr = filepath.Dir(path), &stderr
			cmd.Env = append(os.Environ(), "HANSA_HOME=home", "HANSA_LOOPBACK_ONLY=1")
			out, err := cmd.Output()
			if err != nil {
				return "", fmt.Errorf("%w: %s", err, &stderr)
			}
			result += string(out)
		}
		return result, nil
	}
}

// byLoader reads a file whose command needs a server, and prints what was loaded.
func byLoader[T any](load func(context.Context, string) (T, error)) func(context.Context, string) (string, error) {
	return func(ctx context.Context, path string) (string, error) {
		loaded, err := load(ctx, path)
		text, _ := json.Marshal(loaded)
		return strings.ReplaceAll(string(text), filepath.ToSlash(filepath.Dir(path)), ""), err
	}
}

var rsaKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// signingKey returns a key and a certificate such as AD FS signs with.
func signingKey(t *testing.T) (*rsa.PrivateKey, *x509.Certificate) {
	key, err := rsaKey()
	must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	certificate, err := x509.ParseCertificate(der)
	must(t, err)
	return key, certificate
}

// A kindOfFile is a sample in testdata/saved, or one that is made, and how it is read.
type kindOfFile struct {
	name, made string
	read       func(ctx context.Context, path string) (string, error)
	want       string // a pattern for the clean file's result
	variants   map[string]variant
}

func kindsOfFile(t *testing.T) []kindOfFile {
	key, certificate := signingKey(t)
	certificatePEM := string(settings.EncodeCertificates(certificate.Raw))
	asDER := func(cause string) variant {
		return variant{func(string) string { return string(certificate.Raw) }, cause}
	}
	asPFX := func(e *pkcs12.Encoder) variant {
		pfx, err := e.Encode(key, certificate, nil, "")
		must(t, err)
		return variant{change: func(string) string { return string(pfx) }}
	}
	return []kindOfFile{
		{name: "job.yaml", read: byCommand("run job.yaml; cat out; ls out/part-00009"), want: `herring\t1`, variants: map[string]variant{
			"a code page":      inACodePage,
			"UTF-16, no BOM":   savedAs(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "UTF-8"),
			"empty":            emptied,
			"a leading zero":   typed("reducers: 10", "reducers: 010", ""),
			"a quoted number":  typed("reducers: 10", `reducers: "10"`, ""),
			"one input, bare":  typed("inputs:\n  -", "inputs:", ""),
			"a fraction":       typed("reducers: 10", "reducers: 2.5", `job.yaml:7: reducers: should be a whole number`),
			"a decimal comma":  typed("1.5", "1,5", "budget: should be a number"),
			"no space":         typed("reducers: ", "reducers:", "job.yaml:7: a space must follow the colon"),
			"a capital":        typed("mapper", "Mapper", `did you mean "mapper"`),
			"a tab":            typed("  - in", "\t- in", "tab"),
			"a no-break space": typed("output: ", "output:\u00a0", "no-break space"),
			"curly quotes":     typed("builtin:words", "“builtin:words”", "curly quotes"),
			"a colon":          typed("builtin:words", `awk '{ print $1 ": " }'`, "holds a colon"),
			"a bare pattern":   typed("in.txt", "*.txt", "in quotes"),
			"a Windows path":   typed("output: out", `output: "D:\new\a"`, "single quotes"),
			"a slash too few":  typed("output: out", "output: s3:/results/out", "write s3://"),
			"a Markdown fence": typed("# Café visits", "```yaml", "fence"),
		}},
		{name: "feed.yaml", read: byLoader(func(ctx context.Context, path string) (any, error) { return loadFeed(ctx, path, true) }), want: `Europe/Berlin`, variants: map[string]variant{
			"a quoted date":     typed("2027-01-01", `"2027-01-01"`, ""),
			"an ambiguous date": typed("2027-01-01", "01/02/2027", "start"),
			"a Windows zone":    typed("Europe/Berlin", "W. Europe Standard Time", "timezone"),
			"a cron line":       typed("hourly", "0 * * * *", "schedule"),
		}},
		{name: "hansa.yaml", read: byCommand("prices show --json"), want: `0\.09`, variants: map[string]variant{
			"a trailing zero":   typed("0.09", "0.090", ""),
			"a decimal comma":   typed("0.09", "0,09", "hansa.yaml:10: sites[0].prices.egress: should be a number"),
			"a blank price":     typed(" 0.09", "", "egress: is missing"),
			"curly quotes":      typed("analysts", "“analysts”", "curly quotes"),
			"a list with no []": typed("[read, run]", "read, run", "should list"),
			"a key twice":       typed("agreements:", "sites:", `"sites" already defined`),
		}},
		{name: "agent.yaml", want: `données.*536870912`, read: byLoader(func(_ context.Context, path string) ([]any, error) {
			s, err := loadAgentSettings(path, agentSettings{})
			if err != nil {
				return nil, err
			}
			return []any{s.Server, s.Directories, s.Tasks, s.Memory}, nil
		}), variants: map[string]variant{
			"a code page":      inACodePage,
			"a trailing slash": typed(".org", ".org/", ""),
			"a spaced size":    typed("512MiB", "512 mib", ""),
			"a decimal comma":  typed("512MiB", "0,5GiB", "is not a size"),
		}},
		{name: "roles.rules", read: byCommand("rules test roles.rules --claims claims.json"), want: `rôle +Café`, variants: map[string]variant{
			"a code page":      inACodePage,
			"other capitals":   typed("issue(Type", "Issue(type", ""),
			"no last ;":        typed(";", "", ""),
			"a no-break space": typed(" => ", "\u00a0=>\u00a0", ""),
			"curly quotes":     typed(`"group"`, "“group”", "quotes"),
		}},
		{name: "claims.json", read: byCommand("rules test roles.rules --claims claims.json"), want: `rôle +Café`, variants: map[string]variant{
			"a code page":      inACodePage,
			"empty":            emptied,
			"one claim, bare":  singlesBare,
			"wrapped lists":    listsWrapped,
			".NET's capitals":  typed(`"type"`, `"Type"`, ""),
			"a misspelt field": typed(`"value"`, `"val"`, `unknown field "val"`),
			"a last comma":     typed("}", "},", "line 3: not JSON"),
		}},
		{name: "adfs.json", read: byCommand("init; import adfs adfs.json; trust list; cat trusts"), want: `(?s)open +party "Wiki".*wiki.example/acs`, variants: map[string]variant{
			"empty":               emptied,
			"single values, bare": singlesBare,
			"wrapped lists":       listsWrapped,
			"escaped signs":       typed("=>", `=\u003e`, ""),
			"too shallow":         typed(`"SamlEndpoints": [`, `"SamlEndpoints": ["System.Collections.Hashtable",`, "Parties.SamlEndpoints"),
			"cut short":           {func(s string) string { return s[:len(s)/2] }, "unexpected end"},
		}},
		{name: "metadata.xml", read: byCommand("metadata inspect metadata.xml"), want: `café.*usable`, variants: map[string]variant{
			"a code page":        inACodePage,
			"a blank first line": typed("<?xml", "\n<?xml", ""),
			"a prefix":           {strings.NewReplacer("xmlns=", "xmlns:md=", "</", "</md:", "<E", "<md:E", "<S", "<md:S", "<A", "<md:A").Replace, ""},
			"a sign-in page":     {func(string) string { return "<html><body>Sign in</body></html>" }, "no SAML EntityDescriptor"},
		}},
		{name: "prices.csv", read: byCommand("prices import prices.csv; prices show --json"), want: `0\.075`, variants: map[string]variant{
			"semicolons":        {strings.NewReplacer(",", ";", ".", ",").Replace, ""},
			"tabs":              typed(",", "\t", ""),
			"a title":           typed("cloud,", "Our prices,,,\n,,,\nCloud,", ""),
			"dollars":           typed("0.0", "$0.0", ""),
			"a formula's error": typed("0.075", "#DIV/0!", "line 2: price"),
		}},
		{name: "load.json", read: byCommand("simulate load.json"), want: `"cost"`, variants: map[string]variant{
			"empty":           emptied,
			"a null price":    typed("0.03", "null", "load.json:1: a value is null"),
			"a gap":           typed("[30, 0]", "[30, null]", "load.json:3: a value is null"),
			"a quoted number": typed("0.03", `"0.03"`, "sites.compute: should be a number"),
		}},
		{name: "signer.cer", made: certificatePEM, want: `^"MII`, read: byLoader(func(_ context.Context, path string) ([]byte, error) {
			all, err := parseInput(path, settings.ParseCertificates)
			if err != nil {
				return nil, err
			}
			return all[0].Raw, nil
		}), variants: map[string]variant{"DER": asDER(""), "openssl's text above": typed("-----BEGIN", "subject=CN = a\n-----BEGIN", "")}},
		{name: "ca.pem", made: certificatePEM, want: "true", read: byLoader(func(_ context.Context, path string) (bool, error) {
			hc, err := httpClient(path)
			return hc != nil, err
		}), variants: map[string]variant{"DER": asDER("Base-64")}},
		{name: "key.pem", made: certificatePEM + string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
			want: `^"[0-9A-F]{40}"`, read: byLoader(func(_ context.Context, path string) (string, error) {
				key, err := new(app).readKey(path)
				if err != nil {
					return "", err
				}
				return fmt.Sprintf("%X", key.Thumbprint()), nil
			}), variants: map[string]variant{
				"a PFX": asPFX(pkcs12.Modern), "an older Windows's PFX": asPFX(pkcs12.LegacyDES), "only the certificate": asDER("private key"),
			}},
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, kind := range kindsOfFile(t) {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			text := kind.made
			if text == "" {
				text = readPage(t, "cmd/hansa/testdata/saved/"+kind.name)
			}
			try := func(text string) (string, error) {
				path := filepath.Join(t.TempDir(), kind.name)
				must(t, os.CopyFS(filepath.Dir(path), os.DirFS("testdata/saved")), os.WriteFile(path, []byte(text), 0o644))
				result, err := kind.read(t.Context(), path)
				return regexp.MustCompile(`(?m)^.*part-\d+$|file://.*`).ReplaceAllString(result, "a time or a path"), err
			}
			clean, err := try(text)
			if err != nil || !regexp.MustCompile(kind.want).MatchString(clean) {
				t.Fatalf("the clean file gives %s, %v; want %s", clean, err, kind.want)
			}
			maps.Copy(kind.variants, asAnyEditorSaves)
			for name, v := range kind.variants {
				switch got, err := try(v.change(text)); {
				case v.change(text) == text:
					t.Errorf("%s: changes nothing", name)
				case v.cause == "" && (err != nil || got != clean):
					t.Errorf("%s: gives %s, %v; want %s", name, got, err, clean)
				case v.cause != "" && (err == nil || !strings.Contains(err.Error(), v.cause)):
					t.Errorf("%s: gives %v; want an error with %q", name, err, v.cause)
				}
			}
		})
	}
}
