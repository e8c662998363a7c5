package deploy

import (
	"fmt"
	"slices"
	"strings"

	"hansa/adapters"
	"hansa/adapters/gcp"
	"hansa/federation"
	"hansa/internal/shell"
)

// A script is a shell script that can be run again after any failure.
type script struct{ strings.Builder }

func newScript(about string) *script {
	s := new(script)
	s.linef("#!/bin/sh\n%s\n# shellcheck disable=SC2016 # quoted words are meant literally\nset -eu\ncd \"$(dirname \"$0\")\"\n", about)
	return s
}

func (s *script) linef(format string, args ...any) { fmt.Fprintf(s, format+"\n", args...) }

func (s *script) run(words ...string) { s.linef("%s", shell.Join(words...)) }

// unless runs a command, given as shell text, if a probe fails.
func (s *script) unless(probe []string, command string) {
	s.linef("%s >/dev/null 2>&1 ||\n\t%s", shell.Join(probe...), command)
}

func forGoogle(c *federation.Config, site *federation.Site, issuer Issuer) Kit {
	files := map[string][]byte{}
	s := newScript("# Makes Google Cloud trust Hansa for the site " + site.Name + ". It uses gcloud's current project.")
	addProvider(s, files, c, site, issuer)
	if site.HasScratch() {
		expiry := object{"age": scratchDays, "matchesPrefix": []string{site.Scratch.Key + federation.JobFolder}}
		files["lifecycle.json"] = toJSON(object{"rule": []object{
			{"action": object{"type": "Delete"}, "condition": expiry},
			{"action": object{"type": "AbortIncompleteMultipartUpload"}, "condition": object{"age": 1}},
		}})
		bucket := "gs://" + site.Scratch.Bucket
		s.linef("\n# Soft delete would bill a week for every byte of scratch data. A bucket that exists keeps its own rules.")
		s.unless([]string{"gcloud", "storage", "buckets", "describe", bucket}, shell.Join("gcloud", "storage", "buckets", "create", bucket,
			"--location="+site.Region, "--uniform-bucket-level-access", "--public-access-prevention", "--soft-delete-duration=0", "--lifecycle-file=lifecycle.json"))
	}
	s.linef("")
	addBindings(s, files, site, needsAt(c, site))
	s.linef("\n# Agents without a public address then reach Cloud Storage without Cloud NAT.")
	s.linef(`[ -z "${SUBNET:-}" ] || gcloud compute networks subnets update "$SUBNET" %s --enable-private-ip-google-access`, shell.Quote("--region="+site.Region))
	files["setup.sh"] = []byte(s.String())
	steps := "Run `sh setup.sh`, with SUBNET=NAME if the agents have no public address. The stores' buckets need uniform access."
	if (gcp.Cloud{Config: *site.GCP}).Workforce() {
		steps += "\nA new workforce pool needs ORGANIZATION=NUMBER too."
	}
	return Kit{files, steps}
}

func addProvider(s *script, files map[string][]byte, c *federation.Config, site *federation.Site, issuer Issuer) {
	cloud := gcp.Cloud{Config: *site.GCP}
	provider := strings.TrimPrefix(cloud.Config.Provider, "//iam.googleapis.com/")
	pool, _, _ := strings.Cut(provider, "/providers/")
	pools, owner := "workload-identity-pools", ""
	if cloud.Workforce() {
		pools, owner = "workforce-pools", ` --organization="$ORGANIZATION"`
	}
	s.unless([]string{"gcloud", "iam", pools, "describe", pool}, shell.Join("gcloud", "iam", pools, "create", pool)+owner)

	kind, subject, groups := "oidc", "assertion.sub", "assertion.groups"
	flags := []string{"--issuer-uri=" + issuer.oidc()}
	switch {
	case site.SAML():
		kind, subject, groups = "saml", "assertion.subject", "assertion.attributes.groups"
		files["metadata.xml"], flags = issuer.metadata(), []string{"--idp-metadata-path=metadata.xml"}
	case cloud.Workforce():
		flags = append(flags, "--client-id="+cloud.Audience(), "--web-sso-response-type=id-token", "--web-sso-assertion-claims-behavior=only-id-token-claims")
	default:
		flags = append(flags, "--allowed-audiences="+cloud.Audience())
	}
	if site.CopiedKeys && !site.SAML() {
		files["keys.json"], flags = issuer.keySet(), append(flags, "--jwk-json-path=keys.json")
	}
	var needs []need
	for i, other := range c.Sites {
		if other.GCP != nil && other.GCP.Provider == cloud.Config.Provider {
			needs = append(needs, needsAt(c, &c.Sites[i])...)
		}
	}
	var admitted []string
	groupNames, subjects := whoOf(needs)
	for _, name := range subjects {
		admitted = append(admitted, fmt.Sprintf("%s == %q", subject, name))
	}
	for _, name := range groupNames {
		admitted = append(admitted, fmt.Sprintf("%q in %s", name, groups))
	}
	flags = append(flags, "--attribute-mapping=google.subject="+subject+",google.groups="+groups, "--attribute-condition="+strings.Join(admitted, " || "))
	s.linef("verb=update")
	s.unless([]string{"gcloud", "iam", pools, "providers", "describe", provider}, "verb=create")
	s.linef(`gcloud iam %s providers "$verb-%s" %s`, pools, kind, provider+" \\\n\t"+strings.Join(quoted(flags), " \\\n\t"))
}

func quoted(words []string) []string {
	words = slices.Clone(words)
	for i, word := range words {
		words[i] = shell.Quote(word)
	}
	return words
}

func addBindings(s *script, files map[string][]byte, site *federation.Site, needs []need) {
	pool, _, _ := strings.Cut(site.GCP.Provider, "/providers/")
	done, conditions := map[string]bool{}, map[adapters.URL]string{}
	bind := func(n need, u adapters.URL, write bool) {
		member, role, condition := "principalSet:"+pool+"/group/"+n.Group, "roles/storage.objectViewer", "--condition=None"
		if n.Group == "" {
			member = "principal:" + pool + "/subject/" + n.Subject
		}
		if write {
			role = "roles/storage.objectUser"
		}
		if u = u.Folder(); u.Key != "" {
			if conditions[u] == "" {
				conditions[u] = fmt.Sprintf("condition-%d.json", len(conditions)+1)
				files[conditions[u]] = toJSON(object{"title": "hansa-" + site.Name, "expression": gcp.Condition(u)})
			}
			condition = "--condition-from-file=" + conditions[u]
		}
		line := shell.Join("gcloud", "storage", "buckets", "add-iam-policy-binding", "gs://"+u.Bucket, "--member="+member, "--role="+role, condition)
		if !done[line] {
			done[line] = true
			s.linef("%s >/dev/null", line)
		}
	}
	for _, n := range needs {
		for _, u := range n.stores {
			bind(n, u, n.write)
		}
		if n.scratch {
			bind(n, site.Scratch, true)
		}
	}
}
