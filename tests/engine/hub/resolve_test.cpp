// Which files come, where they go, when the network is used, and what a failure says.

#include "tests/engine/hub/hub_fixture.h"

namespace cria::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Each;
using ::testing::Field;
using ::testing::IsEmpty;

class HubResolve : public HubFixture {
 protected:
  void shard(const std::string& index) {
    server.files.erase(kWeightsFile);
    server.files["model.safetensors.index.json"] = {index, "index-" + server.commit};
  }
};

TEST_F(HubResolve, FillsHuggingfaceHubsLayout) {
  const fs::path snapshot = hub::resolve(kModel);
  EXPECT_EQ(snapshot, repository / "snapshots" / server.commit);
  EXPECT_EQ(read_file(repository / "refs/main"), server.commit);
  EXPECT_EQ(fs::read_symlink(snapshot / "config.json"), fs::path("../../blobs") / kConfigEtag);
  EXPECT_TRUE(read_file(snapshot / kWeightsFile) == weights());
  EXPECT_EQ(read_file(snapshot / "tokenizer.json"), "tokens");
  EXPECT_TRUE(fs::exists(repository / ".no_exist" / server.commit / "tokenizer.model"));
  EXPECT_FALSE(fs::exists(snapshot / "pytorch_model.bin"));
}

TEST_F(HubResolve, FetchesAVocabAndMergesOnlyInPlaceOfATokenizer) {
  server.files["vocab.json"] = {"vocab", "opaque-vocab"};
  server.files["merges.txt"] = {"merges", "opaque-merges"};
  EXPECT_FALSE(fs::exists(hub::resolve(kModel) / "vocab.json"));

  fs::remove_all(repository);
  server.files.erase("tokenizer.json");
  const fs::path snapshot = hub::resolve(kModel);
  EXPECT_EQ(read_file(snapshot / "vocab.json") + read_file(snapshot / "merges.txt"), "vocabmerges");
}

TEST_F(HubResolve, FetchesTekkenOnlyInPlaceOfATokenizer) {
  server.files["tekken.json"] = {"tekken", "opaque-tekken"};
  EXPECT_FALSE(fs::exists(hub::resolve(kModel) / "tekken.json"));

  fs::remove_all(repository);
  server.files.erase("tokenizer.json");
  EXPECT_EQ(read_file(hub::resolve(kModel) / "tekken.json"), "tekken");
}

TEST_F(HubResolve, FetchesTheSettingsOfAnEmbeddingModelsModules) {
  const auto list = [&](const std::string& folder) {
    fs::remove_all(repository);
    server.files["modules.json"] = {
        R"([{"path": "", "type": "a.Transformer"}, {"path": "2", "type": "a.Normalize"},
            {"type": "a.Pooling", "path": ")" +
            folder + "\"}]",
        "opaque-modules"};
  };
  const std::vector<std::string> files = {"1_Pooling/config.json", "sentence_bert_config.json",
                                          "config_sentence_transformers.json"};
  for (const std::string& file : files) server.files[file] = {file, "opaque-" + file.substr(0, 1)};
  list("1_Pooling");
  const fs::path snapshot = hub::resolve(kModel);
  for (const std::string& file : files) EXPECT_EQ(read_file(snapshot / file), file);

  list("absent");
  expect_error(kModel, ErrorCode::not_found, "absent/config.json");
  list("../outside");
  expect_error(kModel, ErrorCode::invalid_checkpoint, "inside the repository");
}

TEST_F(HubResolve, ACachedBranchTakesOneRequestAndACachedCommitNone) {
  const fs::path snapshot = hub::resolve(kModel);
  server.take_requests();
  EXPECT_EQ(hub::resolve(kModel), snapshot);
  EXPECT_EQ(server.take_requests().size(), 1);
  EXPECT_EQ(hub::resolve(kModel, {.revision = server.commit}), snapshot);
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(HubResolve, ACachedBranchFollowsTheHubWhenItAnswers) {
  const fs::path old = hub::resolve(kModel);
  server.commit = std::string(40, 'b');
  server.files[kWeightsFile] = {"retrained", "opaque-retrained"};
  for (const int status : {401, 404, 429, 503}) {
    server.refusal = {.status = status};
    server.take_requests();
    EXPECT_EQ(hub::resolve(kModel), old) << status;
    EXPECT_EQ(server.take_requests().size(), 1);
  }

  server.refusal = {};
  EXPECT_NE(hub::resolve(kModel, {.weights = false}), old);
  EXPECT_EQ(read_file(repository / "refs/main"), old.filename()) << "it still runs offline";
  EXPECT_EQ(read_file(hub::resolve(kModel) / kWeightsFile), "retrained");
  EXPECT_EQ(read_file(repository / "refs/main"), server.commit);
  EXPECT_TRUE(read_file(old / kWeightsFile) == weights());
}

TEST_F(HubResolve, OnlyTheHubsOwnWordMarksAFileAsAbsentForGood) {
  for (const auto& [code, commit] : {std::pair{false, false}, {true, false}, {false, true}}) {
    fs::remove_all(repository);
    server.files.erase("chat_template.jinja");
    server.sends_error_codes = code;
    server.sends_commit_with_errors = commit;
    const fs::path snapshot = hub::resolve(kModel);
    EXPECT_EQ(hub::resolve(kModel), snapshot);
    EXPECT_FALSE(fs::exists(repository / ".no_exist"));

    server.files["chat_template.jinja"] = {"template", "opaque-template"};
    EXPECT_EQ(read_file(hub::resolve(kModel) / "chat_template.jinja"), "template");
  }
}

TEST_F(HubResolve, AnotherClientsSnapshotIsUsedAndToppedUp) {
  const fs::path snapshot = hub::resolve(kModel);
  fs::remove_all(repository / ".no_exist");
  server.files["chat_template.jinja"] = {"template", "opaque-template"};
  server.take_requests();

  server.refusal = {.status = 503};
  EXPECT_EQ(hub::resolve(kModel), snapshot);
  EXPECT_EQ(server.take_requests().size(), 1);

  server.refusal = {};
  EXPECT_EQ(read_file(hub::resolve(kModel) / "chat_template.jinja"), "template");
  EXPECT_THAT(weight_ranges(), IsEmpty());
}

TEST_F(HubResolve, FetchesEveryFileThatTheTokenizerAndTheChatRead) {
  const std::vector<std::string> names = {"tokenizer_config.json", "special_tokens_map.json",
                                          "added_tokens.json", "chat_template.jinja",
                                          "additional_chat_templates/tool_use.jinja"};
  for (const std::string& name : names) {
    server.files[name] = {name, "opaque-" + fs::path(name).stem().string()};
  }
  const fs::path snapshot = hub::resolve(kModel, {.weights = false});
  for (const std::string& name : names) EXPECT_EQ(read_file(snapshot / name), name);
}

TEST_F(HubResolve, FetchesAutoGptqsSettingsAndTheFileThatTheyName) {
  server.files["quantize_config.json"] = {R"({"bits": 4, "group_size": 128})", "opaque-gptq"};
  EXPECT_TRUE(fs::exists(hub::resolve(kModel) / "quantize_config.json"));

  fs::remove_all(repository);
  server.files.erase(kWeightsFile);
  server.files["gptq_model-4bit-128g.safetensors"] = {"packed", "opaque-packed"};
  EXPECT_EQ(read_file(hub::resolve(kModel) / "gptq_model-4bit-128g.safetensors"), "packed");
}

TEST_F(HubResolve, WeightsCanComeLater) {
  const fs::path snapshot = hub::resolve(kModel, {.weights = false});
  EXPECT_TRUE(fs::exists(snapshot / "tokenizer.json"));
  EXPECT_FALSE(fs::exists(snapshot / kWeightsFile));
  EXPECT_TRUE(fs::exists(hub::resolve(kModel) / kWeightsFile));
}

TEST_F(HubResolve, ADeletedBlobIsFetchedAgain) {
  hub::resolve(kModel);
  fs::remove(repository / "blobs" / kWeightsEtag);
  EXPECT_TRUE(read_file(hub::resolve(kModel) / kWeightsFile) == weights());
}

TEST_F(HubResolve, RevisionsShareBlobs) {
  hub::resolve(kModel);
  server.take_requests();
  server.commit = std::string(40, 'b');
  const fs::path snapshot = hub::resolve(kModel, {.revision = "refs/pr/1"});
  EXPECT_TRUE(fs::exists(snapshot / kWeightsFile));
  EXPECT_EQ(read_file(repository / "refs/refs/pr/1"), server.commit);
  const auto requests = server.take_requests();
  EXPECT_EQ(requests.at(0).target, "/owner/model/resolve/refs%2Fpr%2F1/config.json");
  EXPECT_THAT(requests, Each(Field(&MockHub::Seen::method, "HEAD")));
}

TEST_F(HubResolve, FollowsARenamedRepository) {
  EXPECT_TRUE(read_file(hub::resolve("old-name") / kWeightsFile) == weights());
}

TEST_F(HubResolve, FetchesTheShardsThatTheIndexNames) {
  shard(
      R"({"weight_map": {"a": "1.safetensors", "b": "1.safetensors", "c": "more/2 #.safetensors"}})");
  server.files["1.safetensors"] = {"one", "opaque-1"};
  expect_error(kModel, ErrorCode::not_found, "has no more/2 #.safetensors");
  EXPECT_FALSE(fs::exists(repository / "refs/main"));

  fs::remove_all(repository);
  server.files["more/2 #.safetensors"] = {"two", "opaque-2"};
  const fs::path snapshot = hub::resolve(kModel);
  EXPECT_EQ(read_file(snapshot / "1.safetensors"), "one");
  EXPECT_EQ(read_file(snapshot / "more/2 #.safetensors"), "two");
}

TEST_F(HubResolve, RefusesAnIndexThatIsDamagedOrLeavesTheSnapshot) {
  const std::string outside = home.path() / "outside";
  for (const std::string& index :
       std::vector<std::string>{"{", "[]", R"({"weight_map": {}})", R"({"weight_map": {"a": 1}})",
                                R"({"weight_map": {"a": "sub/../../outside"}})",
                                R"({"weight_map": {"a": ")" + outside + R"("}})"}) {
    SCOPED_TRACE(index);
    fs::remove_all(repository);
    shard(index);
    expect_error(kModel, ErrorCode::invalid_checkpoint, "model.safetensors.index.json");
  }
}

TEST_F(HubResolve, RefusesEtagsAndCommitsThatLeaveTheCache) {
  server.files["tokenizer.json"].etag = "../../../outside";
  expect_error(kModel, ErrorCode::download, "no usable commit and etag for tokenizer.json");
  server.commit = "..";
  expect_error(kModel, ErrorCode::download, "no usable commit and etag for config.json");
  expect_error(kModel, ErrorCode::invalid_option, "revision", {.revision = "../../outside"},
               "revision");
}

TEST_F(HubResolve, PathsNeverReachTheNetwork) {
  EXPECT_EQ(hub::resolve(home.path().string()), home.path());
  for (const char* path : {"./x", "../x", "/no-such-folder", "~/x", "a/b/c", "x/", "", "a\nb"}) {
    expect_error(path, ErrorCode::not_found, "cannot open the folder");
  }
  home.write("model.safetensors", "");
  expect_error(home.path() / "model.safetensors", ErrorCode::not_found, "is a file");
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(HubResolve, ALocalPathHasNoRevision) {
  expect_error(home.path(), ErrorCode::invalid_option, "is for a Hub model", {.revision = "v2"},
               "revision");
}

TEST_F(HubResolve, ARefusalWithoutACodeMayBeOfTheRevision) {
  server.sends_error_codes = false;
  expect_error(kModel, ErrorCode::not_found, "revision \"nope\"", {.revision = "nope"});
}

TEST_F(HubResolve, RefusalsSayWhatToDo) {
  expect_error("owner/mdoel", ErrorCode::not_found, "check the spelling");
  expect_error(kModel, ErrorCode::not_found, "commit \"v9\"", {.revision = "v9"}, "revision");
  server.files.erase(kWeightsFile);
  expect_error(kModel, ErrorCode::not_found, "has no model.safetensors");
  server.files.erase("config.json");
  expect_error(kModel, ErrorCode::not_found, "has no config.json");

  server.refusal = {401, "GatedRepo"};
  server.take_requests();
  expect_error(kModel, ErrorCode::download,
               "ask for access at " + server.url() + "/owner/model, and set HF_TOKEN");
  EXPECT_EQ(server.take_requests().size(), 1);
}

TEST_F(HubResolve, ABadTokenIsNotTakenForAMisspeltName) {
  const std::string invalid = "Invalid credentials in Authorization header";
  home.write("token", "saved");
  server.refusal = {.status = 401, .headers = {{"X-Error-Message", invalid}}};
  expect_error(kModel, ErrorCode::download, "the token in " + (home.path() / "token").string());
  set_variable("HF_TOKEN", "given");
  for (const std::string& message : {invalid, std::string("User Access Token is expired")}) {
    for (const char* code : {"", "RepoNotFound"}) {
      server.refusal = {401, code, {{"X-Error-Message", message}}};
      expect_error(kModel, ErrorCode::download, "does not accept the token in HF_TOKEN");
      expect_error("owner/model:Q8_0", ErrorCode::download, message);
    }
  }
}

TEST_F(HubResolve, EveryRefusalShowsTheHubsOwnWordsAsText) {
  for (const auto& [status, code, kind] : {std::tuple{400, "", ErrorCode::download},
                                           {401, "", ErrorCode::not_found},
                                           {403, "", ErrorCode::download},
                                           {403, "GatedRepo", ErrorCode::download},
                                           {404, "RepoNotFound", ErrorCode::not_found},
                                           {429, "", ErrorCode::download},
                                           {503, "", ErrorCode::download}}) {
    server.refusal = {status, code, {{"X-Error-Message", "It is \x1B[1mdisabled."}}};
    expect_error(kModel, kind, R"(the Hub says "It is \x1b[1mdisabled.")", {.retries = 0});
  }
}

TEST_F(HubResolve, TakesTheUrlsThatPeoplePaste) {
  server.files["Q8/m Q8_0.gguf"] = {"eight", "opaque-eight"};
  const fs::path snapshot = repository / "snapshots" / server.commit;
  for (const char* url : {"hf.co/owner/model", "huggingface.co/owner/model/",
                          "https://huggingface.co/owner/model?library=transformers#usage",
                          "https://www.huggingface.co/owner/model/tree/main",
                          "https://huggingface.co/owner/model/blob/main/config.json"}) {
    EXPECT_EQ(hub::resolve(url), snapshot) << url;
  }
  for (const char* url :
       {"hf.co/owner/model:m Q8_0.gguf", "https://hf.co/owner/model/blob/main/Q8/m%20Q8_0.gguf",
        "https://huggingface.co/owner/model/resolve/main/Q8/m%20Q8_0.gguf?download=true"}) {
    EXPECT_EQ(hub::resolve(url), snapshot / "Q8/m Q8_0.gguf") << url;
  }
  hub::resolve("hf.co/owner/model/tree/refs%2Fpr%2F1");
  EXPECT_EQ(read_file(repository / "refs/refs/pr/1"), server.commit);

  server.take_requests();
  expect_error("hf.co/owner/model/tree/v1", ErrorCode::invalid_option, "URL has \"v1\"",
               {.revision = "v2"}, "revision");
  expect_error("hf.co/owner/model/tree/..%2Fx", ErrorCode::invalid_option, "../x", {}, "revision");
  for (const char* url : {"https://hub.test/owner/model", "https://hf.co/datasets/owner/model",
                          "hf.co/owner/model/tree/main/folder", "hf.co/",
                          "hf.co/owner/model/blob/main/folder/config.json",
                          "hf.co/owner/model/blob/main/..%2Fm.gguf"}) {
    expect_error(url, ErrorCode::not_found, "owner/name");
  }
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(HubResolve, OfflineUsesOnlyTheCache) {
  hub::resolve(kModel, {.weights = false});
  fs::remove_all(repository / ".no_exist");
  server.take_requests();
  set_variable("HF_HUB_OFFLINE", "true");
  EXPECT_TRUE(fs::exists(hub::resolve(kModel, {.weights = false}) / "tokenizer.json"));
  expect_error(kModel, ErrorCode::not_found, "unset HF_HUB_OFFLINE");
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(HubResolve, EachCacheVariableOverridesTheOneBefore) {
  const auto root = [] {
    return hub::resolve(kModel, {.weights = false}).parent_path().parent_path().parent_path();
  };
  set_variable("HF_HOME", std::nullopt);
  set_variable("HOME", home.path());
  EXPECT_EQ(root(), home.path() / ".cache/huggingface/hub");
  set_variable("XDG_CACHE_HOME", home.path() / "xdg");
  EXPECT_EQ(root(), home.path() / "xdg/huggingface/hub");
  set_variable("HF_HOME", "~/hf");
  EXPECT_EQ(root(), home.path() / "hf/hub");
  set_variable("HUGGINGFACE_HUB_CACHE", home.path() / "old");
  EXPECT_EQ(root(), home.path() / "old");
  set_variable("HF_HUB_CACHE", home.path() / "new");
  EXPECT_EQ(root(), home.path() / "new");
}

TEST_F(HubResolve, AnUnusableCacheIsNamed) {
  home.write("hub", "a file where the folder should be");
  expect_error(kModel, ErrorCode::download, "set HF_HOME");
}

TEST_F(HubResolve, TimeoutsMayBeHugeButMustBeNumbers) {
  set_variable("HF_HUB_ETAG_TIMEOUT", "1500000000");
  set_variable("HF_HUB_DOWNLOAD_TIMEOUT", "99999999999999999999999");
  EXPECT_TRUE(fs::exists(hub::resolve(kModel) / kWeightsFile));
  set_variable("HF_HUB_ETAG_TIMEOUT", "soon");
  expect_error(kModel, ErrorCode::invalid_option, "HF_HUB_ETAG_TIMEOUT");
}

}  // namespace
}  // namespace cria::testing
