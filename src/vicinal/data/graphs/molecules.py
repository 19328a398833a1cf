"""Molecules, through RDKit. Atoms are nodes and bonds are edges; hydrogens are counted, not drawn."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from rdkit import Chem, rdBase
from rdkit.Chem import rdMolDescriptors
from rdkit.Chem.Scaffolds import MurckoScaffold

from vicinal.data.cells import MISSING, as_text
from vicinal.data.graph_data import GraphData
from vicinal.data.graphs.graph_set import Contents, GraphSet, places
from vicinal.data.linking import Linked, distinct_keys
from vicinal.data.rules import Rules
from vicinal.data.table import Table
from vicinal.errors import InputError
from vicinal.graph import Graph, GraphBatch

MAX_CHARACTERS = 10_000  # of one SMILES
_SHOWN = 10

# Model files name these columns and their categories.
_ATOM = {
    "element": Chem.Atom.GetAtomicNum,
    "bonds": Chem.Atom.GetDegree,
    "hydrogens": Chem.Atom.GetTotalNumHs,
    "charge": Chem.Atom.GetFormalCharge,
    "hybridisation": Chem.Atom.GetHybridization,
    "aromatic": Chem.Atom.GetIsAromatic,
    "in_ring": Chem.Atom.IsInRing,
    "chirality": lambda atom: 1 + (atom.GetProp("_CIPCode") == "S") if atom.HasProp("_CIPCode") else 0,
}
_BOND = {
    "order": Chem.Bond.GetBondType,
    "conjugated": Chem.Bond.GetIsConjugated,
    "ring_bond": Chem.Bond.IsInRing,
    "stereo": Chem.Bond.GetStereo,
}
_PROPERTIES = """amw lipinskiHBA lipinskiHBD NumRotatableBonds NumHBD NumHBA NumHeavyAtoms NumAtoms NumHeteroatoms
    NumAmideBonds FractionCSP3 NumRings NumAromaticRings NumAliphaticRings NumSaturatedRings NumHeterocycles
    NumAromaticHeterocycles NumSpiroAtoms NumBridgeheadAtoms NumAtomStereoCenters labuteASA tpsa CrippenClogP CrippenMR
    chi0v chi1v chi2v chi0n chi1n chi2n hallKierAlpha kappa1 kappa2 Phi"""
_SURFACES = (rdMolDescriptors.SlogP_VSA_, rdMolDescriptors.SMR_VSA_, rdMolDescriptors.PEOE_VSA_)
N_DESCRIPTORS = len(_PROPERTIES.split()) + 12 + 10 + 14


def parse(smiles: str | None) -> Any:
    """The molecule, or None."""
    if not smiles or smiles.lower() in MISSING or len(smiles) > MAX_CHARACTERS or not smiles.isascii():
        return None
    options = Chem.SmilesParserParams()
    options.parseName = False  # or "CC O" would be ethane, named O
    with rdBase.BlockLogs():
        return Chem.MolFromSmiles(smiles, options)


def read_molecules(table: Table, column: pl.Series, rules: Rules) -> GraphSet:
    if not len(column):
        raise InputError(f"{table.name}: column {column.name!r} holds no SMILES")
    smiles = as_text(table.plain(column)).to_list()
    molecules = [parse(each) for each in smiles]
    failed = [at for at, molecule in enumerate(molecules) if molecule is None]
    notes = [
        f"{table.error(at, _problem(smiles[at]), column.name)}, so the row is left empty" for at in failed[:_SHOWN]
    ]
    if len(failed) > _SHOWN:
        notes.append(
            f"{len(failed):,} molecules do not parse in all; the rest: {', '.join(map(table.row, failed[_SHOWN:100]))}"
        )
        notes[-1] += "..." * (len(failed) > 100)

    name = rules.id or table.find("id")
    ids = table.column(name, " for --id") if name else pl.int_range(len(column), eager=True)
    if name:
        distinct_keys(table, ids)
    rules = replace(rules, smiles=column.name, id=name and ids.name, directed=False)
    nodes, rest = _atoms_and_bonds(molecules, rules), table.without(*[ids.name] * bool(name))
    assert isinstance(nodes.graph, GraphBatch)
    contents = Contents(ids.alias("id"), rest, nodes, places(nodes.graph), rules, False, molecules=molecules)
    return GraphSet.of(replace(contents, notes=[*table.notes, *notes]))


def _problem(smiles: str | None) -> str:
    if smiles and len(smiles) > MAX_CHARACTERS:
        return f"the SMILES is longer than {MAX_CHARACTERS:,} characters"
    return f"{smiles[:60]!r} is not a valid SMILES" if smiles else "there is no SMILES"


def _atoms_and_bonds(molecules: list[Any], rules: Rules) -> GraphData:
    atoms: list[list[int]] = []
    bonds, sizes = [], []
    for molecule in molecules:
        start, size = len(atoms), 0 if molecule is None else molecule.GetNumAtoms()
        sizes.append(size)
        atoms += (
            ([int(read(atom)) for read in _ATOM.values()] for atom in map(molecule.GetAtomWithIdx, range(size)))
            if size
            else []
        )
        for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())) if size else []:
            ends = start + bond.GetBeginAtomIdx(), start + bond.GetEndAtomIdx()
            bonds.append([*ends, *(int(read(bond)) for read in _BOND.values())])
    atom_rows = np.array(atoms, int).reshape(-1, len(_ATOM))
    bond_rows = np.array(bonds, int).reshape(-1, 2 + len(_BOND))
    batch = GraphBatch.from_sizes(Graph.from_edges(bond_rows[:, 0], bond_rows[:, 1], len(atoms)), sizes)
    nodes = _categories("the atoms", list(_ATOM), atom_rows)
    edges = _categories("the bonds", list(_BOND), bond_rows[:, 2:])
    reading = Rules(directed=False, ignore=rules.ignore)
    return GraphData.of(Linked(batch, pl.int_range(len(atoms), eager=True), nodes, edges, bond_rows.T[:2], reading, []))


def _categories(name: str, columns: list[str], rows: np.ndarray) -> Table:
    return Table(name, pl.DataFrame(rows, columns, orient="row").cast(pl.String).cast(pl.Categorical))


DESCRIPTOR_NAMES = [f"({name})" for name in _PROPERTIES.split()]
DESCRIPTOR_NAMES += ["(surface areas)"] * (N_DESCRIPTORS - len(DESCRIPTOR_NAMES))


def descriptors(molecules: list[Any]) -> np.ndarray:
    """Those of RDKit's that are quick: sizes, counts, log P, polar surface, shape indices and binned surface areas."""
    properties = rdMolDescriptors.Properties(_PROPERTIES.split())
    values = np.full((len(molecules), N_DESCRIPTORS), np.nan)
    with rdBase.BlockLogs():
        for row, molecule in zip(values, molecules, strict=True):
            if molecule is not None:
                row[:] = [*properties.ComputeProperties(molecule), *(x for bins in _SURFACES for x in bins(molecule))]
    return values


def identities(molecules: list[Any], *, scaffold: bool) -> np.ndarray:
    """A number for each molecule, equal where they are the same, or have the same Bemis-Murcko scaffold.

    Molecules without a ring have no scaffold, and each stands alone.
    """

    def name(molecule: Any) -> str:
        core = MurckoScaffold.MurckoScaffoldSmiles(mol=molecule) if scaffold else ""
        return core or Chem.MolToSmiles(molecule)

    with rdBase.BlockLogs():
        names = pl.Series(["" if molecule is None else name(molecule) for molecule in molecules])
    return names.rank("dense").to_numpy().astype(np.int64)
