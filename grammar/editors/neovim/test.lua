-- Edits a pipeline in Neovim, set up by clinker.lua. Run by .ci/editors, which builds the two parsers.

local editors = vim.fs.abspath("grammar/editors")
dofile(editors .. "/neovim/clinker.lua")

local PIPELINE = [[
pipeline: { name: orders }
nodes:
  - type: source
    name: orders
    config: { type: csv, path: in.csv, schema: [{ name: customer, type: string }] }
  - type: transform
    name: step
    input: orders
    config:
      cxl: |
        emit label = "é😀" + custmer
  - type: output
    name: out
    input: step
    config: { type: csv, path: out.csv }]]

---@param what string
---@param condition fun(): boolean
local function wait(what, condition)
  assert(vim.wait(120000, condition, 10), "waited in vain for " .. what)
end

---@param codes string[]
local function wait_for_codes(codes)
  wait(vim.inspect(codes), function()
    return vim.deep_equal(
      codes,
      vim
        .iter(vim.diagnostic.get(0))
        :map(function(found)
          return found.code
        end)
        :totable()
    )
  end)
end

---@param number integer
---@return string
local function line(number)
  return vim.api.nvim_buf_get_lines(0, number - 1, number, true)[1]
end

local folder = vim.fn.tempname()
vim.fn.mkdir(folder .. "/.git", "p")
vim.fn.writefile(vim.split(PIPELINE, "\n"), folder .. "/pipeline.yaml")
vim.cmd.edit(folder .. "/pipeline.yaml")
wait_for_codes({ "E203", "E376" })
local client = vim.lsp.get_clients({ name = "clinker" })[1]

-- A diagnostic is on its word, and a quick fix mends it.
local unknown = vim.diagnostic.get(0)[1]
assert(line(11):sub(unknown.col + 1, unknown.end_col) == "custmer")
vim.api.nvim_win_set_cursor(0, { 12, 11 })
vim.lsp.buf.code_action({ apply = true })
wait_for_codes({ "E203" })
assert(line(12) == "  - type: sink")

-- Neovim sends what is typed as small edits.
vim.api.nvim_win_set_cursor(0, { 11, unknown.col })
vim.cmd("normal! cwcustomer. ")
wait_for_codes({ "E202" })
local position = vim.lsp.util.make_position_params(0, client.offset_encoding)
local completions = assert(client:request_sync("textDocument/completion", position, 120000)).result
assert(vim.iter(completions):any(function(item)
  return item.label == "upper"
end))
vim.cmd("normal! clupper()")
wait_for_codes({})

vim.api.nvim_win_set_cursor(0, { 14, 12 })
vim.lsp.buf.rename("labelled")
wait("the rename", function()
  return line(7) == "    name: labelled" and line(14) == "    input: labelled"
end)

-- The CXL inside the YAML is parsed and highlighted as CXL.
---@param path string
---@return string
local function read(path)
  return table.concat(vim.fn.readfile(editors .. "/tree-sitter/" .. path), "\n")
end
for _, language in ipairs({ "cxl", "yaml" }) do
  assert(vim.treesitter.language.add(language, { path = vim.env.TREE_SITTER_LIBDIR .. "/" .. language .. ".so" }))
end
vim.treesitter.query.set("yaml", "injections", read("yaml/injections.scm"))
vim.treesitter.query.set("cxl", "highlights", read("queries/highlights.scm"))
vim.treesitter.start(0, "yaml")
local parser = assert(vim.treesitter.get_parser(0, "yaml"))
parser:parse(true)
assert(not parser:children().cxl:trees()[1]:root():has_error())
local capture = vim.treesitter.get_captures_at_pos(0, 10, 9)[1]
assert(capture.lang == "cxl" and vim.startswith(capture.capture, "keyword"))

client:stop()
wait("the server to end", function()
  return vim.lsp.get_client_by_id(client.id) == nil
end)
