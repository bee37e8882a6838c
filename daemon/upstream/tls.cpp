#include "daemon/upstream/tls.hpp"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>

#include "base/text.hpp"

namespace larder::upstream {
namespace {

std::string take_reason() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return describe_errno(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "it closed the connection";
}

Error unusable(std::string_view key, const std::string& path, std::string_view wanted) {
  return {fmt::format("cannot use the [[upstream]]'s {} {}: {}; give a readable PEM file with {}",
                      key, quote(path), take_reason(), wanted)};
}

bool is_address(const std::string& host) {
  ASN1_OCTET_STRING* address = a2i_IPADDRESS(host.c_str());
  ASN1_OCTET_STRING_free(address);
  return address != nullptr;
}

bool names(X509* certificate, const std::string& host) {
  return (is_address(host) ? X509_check_ip_asc(certificate, host.c_str(), 0)
                           : X509_check_host(certificate, host.data(), host.size(),
                                             X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, nullptr)) == 1;
}

}  // namespace

Result<Certificates> load_certificates(const config::Upstream& settings) {
  if (!settings.tls) return Certificates();
  const Certificates certificates(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  SSL_CTX* context = certificates.get();
  if (context == nullptr) return Error{"cannot start OpenSSL: " + take_reason()};
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  // Without this, OpenSSL would ask the terminal for a key's passphrase.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });

  if (settings.tls_ca_file.empty()) {
    SSL_CTX_set_default_verify_paths(context);
  } else if (SSL_CTX_load_verify_file(context, settings.tls_ca_file.c_str()) != 1) {
    return unusable("tls-ca-file", settings.tls_ca_file, "the certificates to trust");
  }
  if (settings.tls_cert_file.empty()) return certificates;
  if (SSL_CTX_use_certificate_chain_file(context, settings.tls_cert_file.c_str()) != 1) {
    return unusable("tls-cert-file", settings.tls_cert_file, "this host's certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(context, settings.tls_key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return unusable("tls-key-file", settings.tls_key_file,
                    "the key of tls-cert-file, and no passphrase");
  }
  return certificates;
}

TlsSession::TlsSession(const Certificates& certificates, std::string host,
                       std::string configured_name)
    : ssl_(SSL_new(certificates.get()), SSL_free),
      host_(std::move(host)),
      configured_name_(std::move(configured_name)) {
  if (!ssl_) throw std::bad_alloc();
  SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_connect_state(ssl_.get());
  std::string wanted = is_address(host_) ? configured_name_ : host_;
  if (!is_address(wanted)) {
    SSL_ctrl(ssl_.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, wanted.data());
  }
}

Result<> TlsSession::decrypt(std::string_view bytes, std::string& plain) {
  ERR_clear_error();
  BIO_write(SSL_get_rbio(ssl_.get()), bytes.data(), static_cast<int>(bytes.size()));
  int result = verified_ ? 1 : SSL_do_handshake(ssl_.get());
  if (result == 1 && !verified_) {
    if (Result<> named = verify_name(); !named) return named;
  }
  for (std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record; result > 0;) {
    result = SSL_read(ssl_.get(), record.data(), record.size());
    if (result > 0) plain.append(record.data(), result);
  }
  return SSL_get_error(ssl_.get(), result) == SSL_ERROR_WANT_READ ? Result<>() : failure();
}

Result<> TlsSession::verify_name() {
  X509* certificate = SSL_get0_peer_certificate(ssl_.get());
  verified_ =
      certificate != nullptr && (names(certificate, host_) || names(certificate, configured_name_));
  if (verified_) return {};
  return Error{fmt::format(
      "its certificate does not name {}; put one of its names in the url, or in tls-server-name",
      quote(configured_name_))};
}

Result<> TlsSession::encrypt(std::string_view plain) {
  ERR_clear_error();
  size_t written = 0;
  return SSL_write_ex(ssl_.get(), plain.data(), plain.size(), &written) == 1 ? Result<>()
                                                                             : failure();
}

void TlsSession::take_output(std::string& bytes) {
  BIO* output = SSL_get_wbio(ssl_.get());
  const size_t size = BIO_ctrl_pending(output);
  bytes.resize(bytes.size() + size);
  BIO_read(output, bytes.data() + bytes.size() - size, static_cast<int>(size));
}

Error TlsSession::failure() const {
  const std::string reason = take_reason();
  if (const auto verdict = SSL_get_verify_result(ssl_.get()); verdict != X509_V_OK) {
    return {fmt::format("its certificate is not trusted: {}; check it, and tls-ca-file",
                        X509_verify_cert_error_string(verdict))};
  }
  const char* remedy = reason.find("certificate") != std::string::npos ||
                               reason.find("unknown ca") != std::string::npos
                           ? "; check this host's certificate, in tls-cert-file"
                       : verified_ ? ""
                                   : "; if it has no TLS, write redis://";
  return {fmt::format("TLS failed: {}{}", reason, remedy)};
}

}  // namespace larder::upstream
