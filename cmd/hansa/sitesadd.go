package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/spf13/cobra"

	"hansa/adapters"
	"hansa/adapters/aws"
	"hansa/adapters/clouds"
	"hansa/adapters/gcp"
	"hansa/adapters/hdfs"
	"hansa/adapters/openstack"
	"hansa/cmd/hansa/server"
	"hansa/deploy"
	"hansa/federation"
	"hansa/internal/config"
)

// A newSite is what the flags say of a site, in the form of its file.
type newSite struct {
	Name          string `yaml:"name"`
	clouds.Config `yaml:",inline"`
	CopiedKeys    bool               `yaml:"copied_keys,omitempty"`
	Organisation  string             `yaml:"organisation,omitempty"`
	Jurisdiction  string             `yaml:"jurisdiction"`
	Stores        []newStore         `yaml:"stores,omitempty"`
	Scratch       string             `yaml:"scratch,omitempty"`
	Prices        map[string]float64 `yaml:"prices,omitempty"`

	export                         newExport
	stores, urls, readers, writers []string
	account, project, token        string
	workforce, credentials         bool
}

type newStore struct {
	URL    string    `yaml:"url"`
	Export newExport `yaml:"export,omitempty,flow"`
}

type newExport struct {
	Raw           []string `yaml:"raw,omitempty"`
	Organisations []string `yaml:"organisations,omitempty"`
}

type newAgreement struct {
	Site   string            `yaml:"site"`
	Who    map[string]string `yaml:"who,flow"`
	Allow  []string          `yaml:"allow,flow"`
	Role   string            `yaml:"role,omitempty"`
	Stores []string          `yaml:"stores,omitempty"`
}

func newSitesAdd(a *app) *cobra.Command {
	var n newSite
	var cmd *cobra.Command
	cmd = onServer("add NAME", "Add a site, and write its cloud's side of the trust", cobra.ExactArgs(1),
		func(ctx context.Context, s *server.Settings, args []string) error {
			n.Name, n.Prices = args[0], map[string]float64{}
			for _, price := range []string{"egress", "compute"} {
				if cmd.Flags().Changed(price) {
					n.Prices[price], _ = cmd.Flags().GetFloat64(price)
				}
			}
			return a.addSite(ctx, s, n)
		})
	cmd.Example = `  hansa sites add aws-eu --cloud aws --region eu-west-1 --account 111122223333 --jurisdiction eu \
    --store s3://eu-logs/ --scratch s3://hansa-eu/ --writers analysts`
	f := cmd.Flags()
	f.StringVar(&n.Cloud, "cloud", "", "aws, gcp, openstack, hadoop or directory")
	f.StringVar(&n.Region, "region", "", "the cloud's `region`")
	f.StringVar(&n.Jurisdiction, "jurisdiction", "", "whose `law` the site is under, such as eu")
	f.StringArrayVar(&n.stores, "store", nil, "a `URL` that jobs may be granted; may be repeated")
	f.StringVar(&n.Organisation, "organisation", "", "the partner that owns the site, by `name` (default: the server's own organisation)")
	f.StringSliceVar(&n.export.Raw, "export", nil, "another `jurisdiction` that may hold the stores' data; may be repeated")
	f.StringSliceVar(&n.export.Organisations, "share", nil, "another `organisation` whose sites may hold that data, and whose people may read it; may be repeated")
	f.StringVar(&n.Scratch, "scratch", "", "the `URL` of a new bucket for jobs' working data; without one the site is only a store")
	f.StringArrayVar(&n.readers, "readers", nil, "a `group` that may read and run; may be repeated")
	f.StringArrayVar(&n.writers, "writers", nil, "a `group` that may also write; may be repeated")
	f.BoolVar(&n.credentials, "credentials", false, "let those groups use ls, cat and the cloud's own tools, which residency rules cannot follow")
	f.Float64("egress", 0, "`dollars` for a GB sent to another site (default: the list price)")
	f.Float64("compute", 0, "`dollars` for a GB mapped or reduced (default: the list price)")
	f.StringVar(&n.account, "account", "", "the AWS account's `number`")
	f.StringVar(&n.project, "project", "", "the Google project's number, or the OpenStack project's name")
	f.StringArrayVar(&n.urls, "url", nil, "the `address` of Keystone, of each NameNode, of a directory site, or of a service in the place of AWS's or Google's")
	f.StringVar(&n.token, "token", "", "oidc, the default, or saml")
	f.BoolVar(&n.workforce, "workforce", false, "use a workforce pool of Google's, and not a workload pool")
	f.BoolVar(&n.CopiedKeys, "copied-keys", false, "the cloud cannot reach Hansa, and gets a copy of its keys")
	f.BoolVar(&n.Unfederated, "unfederated", false, "the cloud cannot trust Hansa, and the site's agent holds a credential")
	return cmd
}

var digits = regexp.MustCompile(`^\d+$`)

// reach fills in the cloud's own settings.
func (n *newSite) reach() error {
	address := cmp.Or(n.urls...)
	for _, store := range n.stores {
		n.Stores = append(n.Stores, newStore{store, n.export})
	}
	switch {
	case n.Unfederated:
	case n.token != "" && (n.Cloud == federation.Hadoop || n.Cloud == federation.Directory):
		return config.Errorf("--token", "is for aws, gcp and openstack")
	case n.Cloud == federation.AWS && (len(n.account) != 12 || !digits.MatchString(n.account)):
		return config.Errorf("--account", "should be the AWS account's twelve digits")
	case n.Cloud == federation.AWS && address+n.token != "":
		n.AWS = &aws.Config{Endpoint: address, Token: n.token}
	case n.Cloud == federation.GCP && !digits.MatchString(n.project):
		return config.Errorf("--project", "should be the project's number; `gcloud projects describe ID` shows it")
	case n.Cloud == federation.GCP && len(n.Name) > 26:
		return config.Errorf("NAME", "goes in the name of Google's pool, so it can have 26 characters")
	case n.Cloud == federation.GCP:
		n.GCP = &gcp.Config{Endpoint: address, STSEndpoint: address, Token: n.token}
		// A token opens all that its pool's principals may use, so no two sites share a pool.
		pool := "projects/" + n.project + "/locations/global/workloadIdentityPools/hansa-" + n.Name
		if n.workforce { // the name must be unique among all of Google's customers
			pool, n.GCP.Project = "locations/global/workforcePools/hansa-"+n.project+"-"+n.Name, n.project
		}
		n.GCP.Provider = "//iam.googleapis.com/" + pool + "/providers/hansa-" + cmp.Or(n.token, "oidc")
	case n.Cloud == federation.OpenStack:
		n.OpenStack = &openstack.Config{URL: address, Project: n.project, Token: n.token}
	case n.Cloud == federation.Hadoop:
		service, err := adapters.ParseURL(cmp.Or(append(n.stores, n.Scratch)...))
		n.Hadoop = &hdfs.Config{NameServices: map[string][]string{service.Bucket: n.urls}}
		return config.Within("--store", err)
	case n.Cloud == federation.Directory:
		n.Address = address
	}
	return nil
}

func (n *newSite) agreements() (all []newAgreement) {
	add := func(group, role string, allow ...string) {
		a := newAgreement{Site: n.Name, Who: map[string]string{"group": group}, Allow: allow}
		if n.Cloud == federation.AWS && !n.Unfederated {
			a.Role = fmt.Sprintf("arn:%s:iam::%s:role/hansa-%s-%s", aws.Partition(n.Region), n.account, n.Name, role)
		}
		// Google gives a group one set of rights, which include the scratch data of everyone's jobs.
		if n.Cloud == federation.GCP && n.Scratch != "" && slices.Contains(allow, federation.Credentials) {
			a.Stores = n.stores
		}
		all = append(all, a)
	}
	for i, groups := range [][]string{n.writers, n.readers} {
		role, data := []string{"writer", "reader"}[i], []string{federation.Read, federation.Write}[:2-i:2-i]
		for _, group := range groups {
			add(group, role, append(data, federation.Run)...)
			if n.credentials { // on AWS a role of its own, which cannot see other people's scratch data
				add(group, role+"-tools", append(data, federation.Credentials)...)
			}
		}
	}
	return all
}

func (a *app) addSite(ctx context.Context, s *server.Settings, n newSite) error {
	if err := cmp.Or(config.Within("NAME", config.CheckName(n.Name)), n.reach()); err != nil {
		return err
	}
	if n.Cloud == "" {
		return config.Errorf("--cloud", "is missing; give aws, gcp, openstack, hadoop or directory")
	}
	if n.credentials && len(n.stores) == 0 && n.Cloud == federation.GCP && n.Scratch != "" {
		return config.Errorf("--credentials", "needs a --store, or they would open only scratch")
	}
	if len(n.readers)+len(n.writers) == 0 {
		return &config.Error{Err: errors.New("say who may use the site, with --readers GROUP or --writers GROUP")}
	}
	text, err := yaml.MarshalWithOptions(yaml.MapSlice{{Key: "sites", Value: []newSite{n}}, {Key: "agreements", Value: n.agreements()}}, yaml.IndentSequence(true))
	if err != nil {
		return err
	}
	if err := addSettings(s, server.SitesFolder, map[string][]byte{n.Name + ".yaml": text}); err != nil {
		return blameFlag(err, n.Name+".yaml")
	}
	file := filepath.Join(filepath.Dir(s.Path), server.SitesFolder, n.Name+".yaml")
	if s, err = server.Load(s.Path); err == nil {
		err = a.writeTrust(ctx, s, []string{n.Name})
	}
	if err != nil {
		return errors.Join(fmt.Errorf("nothing was added: %w", err), os.Remove(file))
	}
	a.Notef("Wrote %s.", file)
	if s.Site(n.Name).HasScratch() {
		a.Notef("For its agent, run `hansa sites enrol %s`.", n.Name)
	}
	if !n.credentials {
		a.Notef("Its people can run jobs there. For `hansa ls` and `hansa cat`, their agreement must also allow `credentials`.")
	} else if n.Cloud == federation.OpenStack && n.Scratch != "" {
		a.Notef("warning: Keystone's tokens cannot be cut down, so those groups can read the scratch data of everyone's jobs at this site")
	}
	a.Notef("When all is in place, sign in as one of its people and run `hansa doctor %s`.", n.Name)
	return nil
}

// siteFlags names the flag behind each key of a site's file.
var siteFlags = map[string]string{
	"cloud": "--cloud", "region": "--region", "organisation": "--organisation", "jurisdiction": "--jurisdiction", "scratch": "--scratch",
	"stores": "--store", "stores.url": "--store", "stores.export.raw": "--export", "stores.export.organisations": "--share",
	"prices.egress": "--egress", "prices.compute": "--compute",
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// blameFlag puts a mistake in the new site's file, which is gone again, in terms of the command line.
func blameFlag(err error, file string) error {
	mistake, ok := errors.AsType[*config.Error](err)
	if !ok || filepath.Base(mistake.File) != file {
		return err
	}
	flag := siteFlags[strings.TrimPrefix(listIndex.ReplaceAllString(mistake.Path, ""), "sites.")]
	return fmt.Errorf("nothing was added: %w", &config.Error{Path: flag, Err: mistake.Err})
}

func (a *app) writeTrust(ctx context.Context, s *server.Settings, args []string) error {
	site := s.Site(args[0])
	if site == nil {
		return noSite(args[0])
	}
	issuer, err := s.Issuer(ctx, site)
	if err != nil {
		return err
	}
	kit, err := deploy.For(&s.Config, site, issuer)
	if err != nil {
		return &config.Error{Err: err}
	}
	folder := filepath.Join(filepath.Dir(s.Path), server.SitesFolder, site.Name)
	for name, content := range kit.Files {
		path := filepath.Join(folder, filepath.FromSlash(name))
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			return err
		}
	}
	if len(kit.Files) > 0 {
		a.Printf("In %s: %s.", folder, strings.Join(slices.Sorted(maps.Keys(kit.Files)), ", "))
	}
	a.Printf("%s", kit.Steps)
	if doubt := site.CannotTrust(s.URL); doubt != "" {
		a.Notef("warning: %s", doubt)
	}
	return nil
}
