//go:build lab && linux

package fleet

import (
	"bufio"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// endless stands in for S3 and its token exchange. It makes up so many objects below in/, since
// ten million real ones would take far longer to write than to survey.
func endless(objects int) http.HandlerFunc {
	const text = "a few words of text\n"
	return func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case r.Method == http.MethodPost:
			fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>id</AccessKeyId>
				<SecretAccessKey>secret</SecretAccessKey><SessionToken>token</SessionToken><Expiration>%s</Expiration>
				</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
		case query.Has("list-type"):
			first, _ := strconv.Atoi(query.Get("continuation-token"))
			end, page := min(first+1000, objects), bufio.NewWriterSize(w, 64<<10)
			fmt.Fprintf(page, `<ListBucketResult><IsTruncated>%v</IsTruncated><NextContinuationToken>%d</NextContinuationToken>`, end < objects, end)
			for i := first; i < end; i++ {
				fmt.Fprintf(page, `<Contents><Key>in/%04d/%08d.log</Key><ETag>"v"</ETag><Size>%d</Size></Contents>`, i/10_000, i, len(text))
			}
			fmt.Fprint(page, `</ListBucketResult>`)
			_ = page.Flush()
		case strings.HasSuffix(r.URL.Path, ".log"):
			w.Header().Set("ETag", `"v"`)
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(text))
		default:
			http.NotFound(w, r)
		}
	}
}
