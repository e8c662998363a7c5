package aws

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"hash/crc32"
	"hash/crc64"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"hansa/adapters"
)

func contentMD5(body *io.SectionReader) (*string, error) {
	sum, err := adapters.Digest(md5.New(), body)
	return new(base64.StdEncoding.EncodeToString(sum)), err
}

// signedByMD5 spares a second digest of the body. The signature covers Content-MD5.
func signedByMD5(o *s3.Options) {
	o.APIOptions = append(o.APIOptions, v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
}

var etagSyntax = regexp.MustCompile(`^([0-9a-f]{32})(?:-(\d{1,5}))?$`)

// md5Of returns an ETag that has the form of an MD5.
func md5Of(etag string) string {
	if len(etag) == 2*md5.Size && etagSyntax.MatchString(etag) {
		return etag
	}
	return ""
}

// hashesContent reports whether an object's ETag comes from its bytes.
func (d *driver) hashesContent(encryption, customerKey string) bool {
	directoryBucket := strings.HasSuffix(*d.bucket, "--x-s3")
	return (encryption == "" || encryption == "AES256") && customerKey == "" && !directoryBucket
}

// Checksum reads the ETag of a multipart object as the MD5 of its parts' MD5s. Parts are nearly
// always of one size, so it asks only about the first.
func (d *driver) Checksum(ctx context.Context, obj adapters.Object) (*adapters.Checksum, error) {
	etag := etagSyntax.FindStringSubmatch(obj.Version)
	if etag == nil || etag[2] == "" {
		return nil, nil
	}
	// Not a HEAD, for which SeaweedFS gives the size of the whole.
	first, err := d.client.GetObject(ctx, &s3.GetObjectInput{Bucket: d.bucket, Key: &obj.Key, PartNumber: new(int32(1))})
	if err != nil {
		if err = Portable(err); adapters.Temporary(err) {
			return nil, err
		}
		return nil, nil // not every compatible store knows parts
	}
	_ = first.Body.Close()
	size := sdk.ToInt64(first.ContentLength)
	if size <= 0 || strconv.FormatInt((obj.Size+size-1)/size, 10) != etag[2] || !d.hashesContent(string(first.ServerSideEncryption), sdk.ToString(first.SSECustomerAlgorithm)) {
		return nil, nil
	}
	return &adapters.Checksum{Hash: md5.New, Pieces: []int64{size}, Doubtful: true, Matches: func(digests []byte) bool {
		sum := md5.Sum(digests)
		return hex.EncodeToString(sum[:]) == etag[1]
	}}, nil
}

var nvme = sync.OnceValue(func() *crc64.Table { return crc64.MakeTable(0x9a6c9329ac4bc9b5) })

// bodyHashes are the checksums that S3 may send with a body, by their headers.
var bodyHashes = map[string]func() hash.Hash{
	"X-Amz-Checksum-Crc32":     func() hash.Hash { return crc32.NewIEEE() },
	"X-Amz-Checksum-Crc32c":    adapters.NewCRC32C,
	"X-Amz-Checksum-Crc64nvme": func() hash.Hash { return crc64.New(nvme()) },
	"X-Amz-Checksum-Sha1":      sha1.New,
	"X-Amz-Checksum-Sha256":    sha256.New,
	"X-Amz-Checksum-Sha512":    sha512.New,
}

// bodyChecksum returns nil if there is none. One with a hyphen is made of the parts' own.
func bodyChecksum(header http.Header) *adapters.Checksum {
	for name, h := range bodyHashes {
		if want := header.Get(name); want != "" && !strings.Contains(want, "-") {
			return &adapters.Checksum{Hash: h, Matches: func(digest []byte) bool { return base64.StdEncoding.EncodeToString(digest) == want }}
		}
	}
	return nil
}
